import json
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

from ._files import FilePath, Form, local_file
from ._group import Group
from ._records import Dataset, Record


class Datasets(Group):
    def upload(
        self,
        file: FilePath | bytes,
        *,
        filename: str | None = None,
        id: str | None = None,
        name: str | None = None,
        project_id: str = "prj_default",
        tag: str | None = None,
        columns: Mapping[str, str | None] | None = None,
    ) -> Dataset:
        """Uploads JSONL, JSON, CSV or TSV from a path or from bytes. `columns` names the column of a case's field."""
        columns_json = None if columns is None else json.dumps(dict(columns))
        fields = {"id": id, "name": name, "project_id": project_id, "tag": tag, "columns": columns_json}
        given = {field: value for field, value in fields.items() if value is not None}
        source = Path("cases" if isinstance(file, bytes) else file)
        with local_file(source, "read"), BytesIO(file) if isinstance(file, bytes) else source.open("rb") as stream:
            return Dataset(self._api.post("/v1/evals/datasets", Form(given, filename or source.name, stream)))

    def get(self, id: str) -> Dataset:
        return Dataset(self._api.get("/v1/evals/datasets/{id}", id=id))

    def list(self, **query: object) -> Iterator[Dataset]:
        return map(Dataset, self._api.list("/v1/evals/datasets", **query))

    def cases(self, id: str) -> Iterator[Record]:
        return self._api.list("/v1/evals/datasets/{id}/cases", id=id)
