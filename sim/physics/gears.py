"""How geared joints give way to torque over one substep. Arrays have shape (N,)."""

from typing import NamedTuple

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec
from ...controller.geometry.kinematics import Chain
from ...controller.servos.model import SUBSTEP


class Response(NamedTuple):
    """Each joint's next move, as a function of a contact torque that is not yet known."""

    torque: Floats  # All that acts without contact, momentum included [N·m].
    friction: Floats  # The torque under which the joint sticks [N·m].
    compliance: Floats  # Of the move to the torque beyond that [rad per N·m].

    def move(self, contact: Floats | float = 0.0) -> Floats:
        """How far each joint turns [rad] with `contact` [N·m] added."""
        torque = self.torque + contact
        absorbed = np.minimum(np.maximum(torque, -self.friction), self.friction)
        return (torque - absorbed) * self.compliance


class Gears:
    """Gearboxes with Coulomb and viscous friction, and the links that they carry.

    Each joint has an inertia of its own, that of the home pose. The rotor's is the larger part of
    it in a hobby servo, so the joints' coupling is left out.
    """

    def __init__(self, spec: ArmSpec, armature: Floats, coulomb: Floats, viscous: Floats) -> None:
        """Take the rotor's inertia [kg·m²] and friction [N·m; N·m·s/rad], at the output."""
        self.speed: Floats = np.zeros(len(spec.joints))  # [rad/s]
        self._inertia_per_substep = (armature + link_inertia(spec)) / SUBSTEP
        self._resistance = self._inertia_per_substep + viscous
        self._coulomb = coulomb

    def respond(self, torque: Floats, damping: Floats | float = 0.0) -> Response:
        """The response to `torque` [N·m], with a motor's `damping` [N·m·s/rad].

        Damping acts on the speed at the end of the substep, which keeps stiff servos stable.
        """
        momentum = self._inertia_per_substep * self.speed
        return Response(torque + momentum, self._coulomb, SUBSTEP / (self._resistance + damping))


def link_inertia(spec: ArmSpec) -> Floats:
    """Of all that each joint carries, as point masses in the home pose [kg·m²]."""
    chain = Chain(spec)
    frames = chain.frames(spec.column("home"))
    links = [*range(chain.count), chain.count - 1]
    points = [*(joint.centre_of_mass for joint in spec.joints), spec.tool.xyz]
    centres = chain.locate(frames, chain.attach(links, points)).T
    masses = np.append(spec.column("mass"), spec.tool.payload)
    origins = chain.origins(frames).T
    inertia = np.zeros(chain.count)
    for joint, axis in enumerate(chain.axes(frames).T):
        radii = np.linalg.norm(np.cross(axis, centres[joint:] - origins[joint]), axis=1)
        inertia[joint] = masses[joint:] @ radii**2
    return inertia
