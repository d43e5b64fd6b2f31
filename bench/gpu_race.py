"""Times steps on a GPU for the survey, or on the CPU at small sizes to try the script."""

import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Step = Callable[[], Any]


@dataclass
class Race:
    """Prints a row for each workload, and keeps what went wrong."""

    device: str = "cuda"
    profiles: bool = False
    faults: list[str] = field(default_factory=list)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def size(self, full: int, small: int) -> int:
        return full if self.on_gpu else small

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def seconds(self, step: Step, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        self.wait()
        return (time.perf_counter() - start) / repeats

    def milliseconds(self, step: Step) -> float:
        """Wall-clock time, launches included: the median of five samples, or one if it is slow."""
        self.seconds(step, 2)
        once = self.seconds(step, 1)
        repeats = max(1, min(50, int(0.008 / once)))
        samples = [self.seconds(step, repeats) for _ in range(5 if once < 0.05 else 1)]
        return 1e3 * statistics.median(samples)

    def list_kernels(self, step: Step, most: int = 7) -> None:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.seconds(step, 1)
        events = [event for event in profile.key_averages() if event.device_time_total]
        events.sort(key=lambda event: -event.device_time_total)
        total = sum(event.device_time_total for event in events)
        print(f"      {sum(event.count for event in events)} launches, {total:.0f} us on the GPU")
        for event in events[:most]:
            name = re.sub(
                r"void |sievegrad::|detail::|gpu::|\(anonymous namespace\)::", "", event.key
            )
            print(f"      {event.device_time_total:9.0f} us x{event.count:<3} {name[:84]}")

    def row(
        self,
        label: str,
        ours: Callable[[], Step],
        profile: bool = False,
        goal: float = 0,
        **peers: Callable[[], Step],
    ) -> None:
        """Each contender is a function that builds its step.

        `goal` is the least that our speed over the first peer's should be.
        """
        line = f"{label:44}"
        times: dict[str, float] = {}
        for name, build in {"ours": ours, **peers}.items():
            # One contender's failure must not cost the rest of a short loan.
            try:
                times[name] = self.milliseconds(build())
            except Exception as error:
                line += f" {name} FAILED[{type(error).__name__}: {str(error)[:110]}]"
                continue
            line += f" {name} {times[name]:.3f}"
            if name != "ours" and "ours" in times:
                line += f" ({times[name] / times['ours']:.2f}x)"
        print(line, flush=True)
        if "ours" not in times:
            self.faults.append(f"{label} failed")
            return
        if goal and self.on_gpu and times.get(next(iter(peers)), 0) < goal * times["ours"]:
            self.faults.append(f"{label} is below {goal}x")
        if profile and self.profiles and self.on_gpu:
            self.list_kernels(ours())
