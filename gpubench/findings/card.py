"""What disturbs a card while it is timed."""

from gpubench.findings.finding import Caller, Finding

_THROTTLED = "Times may be too long: the card was throttled, because"
_OTHER_CARD = "(nvidia-smi lists it), or choose another card with CUDA_VISIBLE_DEVICES."


class PowerLimit(Finding):
    code = "power_limit"

    def words(self, caller: Caller) -> str:
        return (
            f"{_THROTTLED} it reached its power limit. Let it rest between runs, or time it in "
            f"that state with {caller.setting('load', 'sustained')}."
        )


class TooHot(Finding):
    code = "too_hot"

    def words(self, caller: Caller) -> str:
        return f"{_THROTTLED} it is too hot. Let it cool, and check its airflow."


class HardwareSlowdown(Finding):
    code = "hardware_slowdown"

    def words(self, caller: Caller) -> str:
        return (
            f"{_THROTTLED} its hardware protection cut the clocks. Check its power supply and "
            "cooling."
        )


class OtherProcess(Finding):
    code = "other_process"

    def words(self, caller: Caller) -> str:
        return (
            "Times may be too long and erratic: another process is on this card. "
            f"Stop it {_OTHER_CARD}"
        )


class GraphicsProgram(Finding):
    code = "graphics_program"

    def words(self, caller: Caller) -> str:
        return (
            "Times may be too long and erratic: a graphics program, such as a desktop or a "
            f"browser, is on this card. Close it {_OTHER_CARD}"
        )
