"""A Pico's `machine` module with servos and encoders wired as in docs/firmware.md.

It runs under CPython and MicroPython. A powered servo is at once where its pulse says:
2048 counts at 1500 µs, and one count for every 640 ns.
"""

levels = {13: 1, 14: 0}  # No jumper; the emergency stop's loop is closed.
pulses = {}
counts = [2048] * 8
magnets = [True] * 8
bus_errors = []  # Raised by the next transfers.
events = []


class Pin:
    IN, OUT, PULL_UP = 0, 1, 1

    def __init__(self, number, mode=None, pull=None, *, value=None):
        self.number = number
        assert mode != Pin.IN or pull == Pin.PULL_UP
        if value is not None:
            self.value(value)

    def value(self, level=None):
        if level is None:
            return levels[self.number]
        levels[self.number] = int(level)
        events.append((self.number, int(level), pulses.get(0, 0)))
        del events[:-100]
        return None


class PWM:
    def __init__(self, pin, *, freq, duty_u16):
        assert (freq, duty_u16) == (50, 0)
        self.number = pin.number

    def duty_ns(self, width):
        pulses[self.number] = width


class ADC:
    def __init__(self, pin):
        assert pin.number == 26

    def read_u16(self):
        return int(6.0 * 10 / 57 / 3.3 * 65535)


class I2C:
    def __init__(self, bus, *, sda, scl, freq, timeout):
        assert (bus, sda.number, scl.number) == (0, 16, 17)
        assert freq <= 400_000
        assert timeout <= 1000

    def writeto(self, address, data):
        assert address == 0x70  # A write to an encoder could burn its settings for good.
        self.channel = [1 << channel for channel in range(8)].index(data[0])

    def readfrom_mem_into(self, address, register, buffer):
        assert (address, register, len(buffer)) == (0x36, 0x0B, 3)
        if bus_errors:
            raise bus_errors.pop()
        channel = self.channel
        if levels[15] and pulses.get(channel):
            counts[channel] = 2048 + (pulses[channel] - 1_500_000 + 320) // 640
        buffer[:] = bytes([0x20 * magnets[channel], counts[channel] >> 8, counts[channel] & 255])


class WDT:
    timeout = None
    feeds = 0

    def __init__(self, *, timeout):
        WDT.timeout = timeout

    def feed(self):
        WDT.feeds += 1


def reset():
    pass
