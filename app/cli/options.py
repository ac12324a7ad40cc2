"""Arguments that several commands share, each described once."""

from typing import Annotated

from cyclopts import Parameter, validators

Policy = Annotated[
    str, Parameter(help="An ONNX file, or a built-in arm's name for its own policy.")
]
Arm = Annotated[str, Parameter(help="A built-in arm (desk7, iiwa, panda, so101) or an arm file.")]
PolicyArm = Annotated[
    str | None,
    Parameter(help="A built-in arm or an arm file. Default: the arm the policy was trained for."),
]
Port = Annotated[str, Parameter(help="pybullet, batched, mock, or a serial port or pyserial URL.")]
Yes = Annotated[bool, Parameter(help="Move a real arm without asking first.")]
Json = Annotated[bool, Parameter(help="Print one JSON object and nothing else on standard output.")]
Seed = Annotated[
    int, Parameter(help="Seeds every random draw.", validator=validators.Number(gte=0, lt=2**32))
]
Tolerance = Annotated[
    float | None, Parameter(help="How near counts as reached [m]. Default: the arm file's.")
]
