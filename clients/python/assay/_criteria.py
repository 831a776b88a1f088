from collections.abc import Iterable, Mapping

from ._group import Group, OnProgress
from ._records import Criterion, Record


class Criteria(Group):
    def create(self, *, name: str, judge_prompt: str, judge_model: str, **fields: object) -> Criterion:
        body = {"name": name, "judge_prompt": judge_prompt, "judge_model": judge_model, **fields}
        return Criterion(self._api.post("/v1/criteria", body))

    def get(self, id: str, *, wait: float | None = None) -> Criterion:
        return Criterion(self._api.get("/v1/criteria/{id}", id=id, wait=wait))

    def label(self, id: str, labels: Iterable[Mapping[str, object]]) -> Record:
        """Adds up to 1,000 labels, each with a `request_id`, a `verdict` and perhaps a `critique`."""
        return self._api.post("/v1/criteria/{id}/labels", {"labels": list(labels)}, id=id)

    def calibrate(self, id: str, **fields: object) -> Criterion:
        """Starts a calibration on the labelled logs or on `dataset_id`, and does not wait for it."""
        return Criterion(self._api.post("/v1/criteria/{id}/calibrate", fields, id=id))

    def wait(self, id: str, *, timeout: float | None = None, on_progress: OnProgress[Criterion] = None) -> Criterion:
        """Returns when no calibration is running: look at `trust` and `calibration_error`."""
        return self._long_poll(lambda wait: self.get(id, wait=wait), lambda it: it.calibrating, timeout, on_progress)
