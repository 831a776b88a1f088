import type { Case } from "./api.generated.ts";
import type { QueryOf } from "./route-types.ts";
import type { Routes } from "./routes.ts";

export interface DatasetUpload {
  /** JSONL, JSON, CSV or TSV. In Node, `fs.openAsBlob(path)` streams it from the disk. */
  file: Blob;
  /** Default: the name of a `File`. */
  filename?: string;
  id?: string;
  name?: string;
  project_id?: string;
  tag?: string;
  /** For a field of a case, the column that holds it. */
  columns?: Partial<Record<keyof Case, string | null>>;
}

export function datasets(api: Routes) {
  return {
    upload({ file, filename, columns, project_id = "prj_default", ...fields }: DatasetUpload) {
      const body = new FormData();
      for (const [name, value] of Object.entries({ ...fields, project_id, columns: JSON.stringify(columns) })) {
        if (value !== undefined) body.set(name, value);
      }
      // Last, because the server stores a large file as it arrives.
      body.set("file", file, filename ?? (file instanceof File ? file.name : "cases"));
      return api.post("/v1/evals/datasets", { body });
    },

    get: (id: string) => api.get("/v1/evals/datasets/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/datasets">) => api.list("/v1/evals/datasets", { query }),

    cases: (id: string) => api.list("/v1/evals/datasets/{id}/cases", { params: { id } }),
  };
}
