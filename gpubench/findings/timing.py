"""What the timer finds: times that would be false, and times that need a warning."""

from gpubench.findings.finding import Caller, Finding


class NoWork(Finding):
    code = "no_work"

    def words(self, caller: Caller) -> str:
        return (
            "it queues no work on this card. Look for arrays that are on the CPU or on another "
            "card, a result that is cached or computed lazily, or a function that returns a view."
        )


class WorkOnOtherStream(Finding):
    code = "other_stream"
    late_us: float

    def words(self, caller: Caller) -> str:
        return (
            f"it leaves work on another stream, which ends {self.late_us:.3g} µs after the current "
            "stream's and would not be timed. Launch on the current stream, or synchronise the two "
            "with events before and after the work."
        )


class WorkOnOtherThread(Finding):
    code = "other_thread"

    def words(self, caller: Caller) -> str:
        return (
            "its outputs change after the timed function has returned, so another thread is "
            "launching work that no sample would include. Wait for it within the function."
        )


class KeptAnswer(Finding):
    code = "kept_answer"
    first_us: float
    later_us: float

    def words(self, caller: Caller) -> str:
        return (
            "it remembers earlier launches: on new data its first launch takes "
            f"{self.first_us:.3g} µs, and later ones {self.later_us:.3g} µs. Samples repeat their "
            "data, so they would time the shortcut. Clear what it keeps within the timed function, "
            "or move one-time work into the set-up before it."
        )


class SamplesTooQuick(Finding):
    code = "samples_too_quick"
    sampled_us: float
    single_us: float

    def words(self, caller: Caller) -> str:
        return (
            f"its samples read {self.sampled_us:.3g} µs, but one launch on its own takes "
            f"{self.single_us:.3g} µs. Look for work that runs on another stream, or that the host "
            "decides on anew at each launch, which a CUDA graph does not repeat."
        )


class CardMayBeCause(Finding):
    """Follows a finding that rests on times. The card's disturbances follow this."""

    code = "card_may_be_cause"

    def words(self, caller: Caller) -> str:
        return "Or the card is the cause."


class CaptureStoppedWorking(Finding):
    code = "capture_stopped_working"

    def words(self, caller: Caller) -> str:
        return (
            "CUDA could capture it in a graph at first, and later could not. Make it queue the "
            "same work at every launch."
        )


class BadClockReading(Finding):
    code = "bad_clock_reading"
    reading: float

    def words(self, caller: Caller) -> str:
        return f"clock() returned {self.reading}. It must return microseconds."


class TimedAlone(Finding):
    code = "timed_alone"

    def words(self, caller: Caller) -> str:
        return (
            "Timed one launch at a time, which is less precise, because each launch speeds up the "
            "next. The variant reads its own output, or data outside its arguments, such as a "
            "shared table. Pass that data as an input."
        )


class IncludesCpuTime(Finding):
    code = "includes_cpu_time"

    def words(self, caller: Caller) -> str:
        return (
            "This time includes CPU time, because the GPU waited for the host. The timed function "
            "synchronises, or launches very slowly. Move waits and device-to-host copies out of it."
        )


class OutgrowsL2(Finding):
    code = "outgrows_l2"

    def words(self, caller: Caller) -> str:
        return (
            "The cache is not really hot: the data is larger than L2. Use a smaller size, or "
            f"{caller.setting('timing', 'cold')}."
        )


class ShortSamples(Finding):
    code = "short_samples"

    def words(self, caller: Caller) -> str:
        return (
            "This time is less precise: too few copies of the data fit in memory, so samples are "
            "short. Use smaller arrays, or fewer variants with their own layout from prepare."
        )


class NoEnergyCounter(Finding):
    code = "no_energy_counter"

    def words(self, caller: Caller) -> str:
        return "No power or energy: this card has no energy counter, or its launches are too long."


class BurstsOnly(Finding):
    code = "bursts_only"

    def words(self, caller: Caller) -> str:
        return (
            "Timed in bursts only, so it is not compared with rows under load: no CUDA graph can "
            "hold it, and the host cannot keep the card busy with it."
        )


class NotColdUnderLoad(Finding):
    code = "not_cold_under_load"

    def words(self, caller: Caller) -> str:
        return (
            "The cache is not cold under load: nothing is flushed, and this row's data fits in L2. "
            f"Use a larger size, or {caller.setting('timing', 'hot')}."
        )


class LoadTooLight(Finding):
    code = "load_too_light"

    def words(self, caller: Caller) -> str:
        return (
            "Energy was not measured, and the load may be too light: over 10% of the time went to "
            "restoring data or flushing L2 between launches."
        )
