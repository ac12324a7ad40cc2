def command(*, port: str) -> None:
    """Install armlet's firmware on a Raspberry Pi Pico that already runs MicroPython.

    A main.py of your own is kept under another name. To replace armlet's firmware, first fit the
    maintenance jumper (GP13 to ground) and restart the board. The servos stay unpowered.

    Parameters
    ----------
    port
        The board's serial port; `armlet scan` lists them.
    """
    from ..bringup.flash import flash
    from .output import results

    if kept := flash(port):
        results.print(f"The board's own main.py is now {kept}.")
    results.print(
        "Installed. If the maintenance jumper is fitted, remove it and restart the board."
    )
