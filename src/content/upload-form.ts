import busboy from "busboy";
import { KB, MAX_DATASET_BYTES, MAX_FORM_FIELD_BYTES, MAX_UPLOAD_BUFFER_BYTES, MB } from "../core/limits.ts";
import { ApiError, invalid } from "../platform/errors.ts";

/** The default reader gives 4 KB at a time. */
const READ_BYTES = 128 * KB;
/** Room for the other fields and the parts' headers. */
const MAX_FORM_BYTES = MAX_DATASET_BYTES + 1 * MB;
const HOW_TO_UPLOAD = "Send multipart/form-data with the cases as the part `file`, as in `curl -F file=@cases.jsonl`.";

const tooLarge = () => new ApiError("too_large", `The file is over ${MAX_DATASET_BYTES / MB} MB. Split it.`, "file");

/** A multipart form with one file, which is read only as fast as it is consumed. */
export class UploadForm {
  readonly fields: Record<string, string> = Object.create(null);
  filename: string | undefined;
  /** Whether the whole form has arrived. */
  isComplete = false;
  readonly #body: ReadableStream;
  readonly #parser: busboy.Busboy;
  readonly #chunks: Uint8Array[] = [];
  #formBytes = 0;
  #fileBytes = 0;
  #areFieldsInUse = false;
  #fault: ApiError | undefined;

  /** Holds back the start of the file, in case fields follow it. Resolves when `fields` is final. */
  static async open(request: Request): Promise<UploadForm> {
    const form = new UploadForm(request);
    while (!form.isComplete && form.#fileBytes <= MAX_UPLOAD_BUFFER_BYTES) await form.#advance();
    if (form.filename === undefined) throw invalid(`The form has no file. ${HOW_TO_UPLOAD}`, "file");
    form.#areFieldsInUse = true;
    return form;
  }

  private constructor({ headers, body }: Request) {
    const contentType = headers.get("content-type") ?? "";
    if (Number(headers.get("content-length")) > MAX_FORM_BYTES) throw tooLarge();
    if (!body || !/^multipart\/form-data/i.test(contentType)) throw invalid(HOW_TO_UPLOAD, "file");
    try {
      const limits = { fieldSize: MAX_FORM_FIELD_BYTES, parts: 20 };
      this.#parser = busboy({ headers: { "content-type": contentType }, defParamCharset: "utf8", limits });
    } catch {
      throw invalid("The Content-Type has no boundary. Leave the header to your HTTP client.");
    }
    this.#body = body;
    this.#parser.on("field", (name, value, { valueTruncated }) => this.#onField(name, value, valueTruncated));
    this.#parser.on("file", (name, stream, { filename }) => {
      if (name !== "file" || this.filename !== undefined) {
        this.#fault ??= invalid(
          `Unexpected file in the part ${name}. Send one file, and the other fields as text.`,
          name,
        );
      }
      // Browsers, curl and httpx write a quotation mark so.
      this.filename = filename?.replaceAll("%22", '"') ?? "";
      stream.on("data", (chunk: Uint8Array) => this.#onChunk(chunk));
      stream.on("error", (error) => this.#onMalformed(error));
    });
    this.#parser.on("partsLimit", () => this.#onMalformed(new Error("Too many parts")));
    this.#parser.on("error", (error) => this.#onMalformed(error));
  }

  /** The file's bytes. It ends only if the whole form was sound. */
  async *file(): AsyncGenerator<Uint8Array> {
    while (this.#chunks.length > 0 || !this.isComplete) {
      const chunk = this.#chunks.shift();
      if (chunk) yield chunk;
      else await this.#advance();
    }
  }

  async #advance(): Promise<void> {
    const value = await this.#read();
    this.#formBytes += value?.length ?? 0;
    await new Promise((resolve) => (value?.length ? this.#parser.write(value, resolve) : this.#parser.end(resolve)));
    if (this.#fileBytes > MAX_DATASET_BYTES || this.#formBytes > MAX_FORM_BYTES) throw tooLarge();
    if (this.#parser.errored) this.#onMalformed(this.#parser.errored);
    if (this.#fault) throw this.#fault;
    this.isComplete = !value?.length;
  }

  /** Holds the body's lock only meanwhile, so that the rest can be discarded after a refusal. */
  async #read(): Promise<Uint8Array | undefined> {
    const reader = this.#body.getReader({ mode: "byob" });
    try {
      return (await reader.readAtLeast(READ_BYTES, new Uint8Array(READ_BYTES))).value;
    } catch {
      throw invalid("The connection was lost during the upload. Send the file again.");
    } finally {
      reader.releaseLock();
    }
  }

  #onChunk(chunk: Uint8Array): void {
    this.#fileBytes += chunk.length;
    this.#chunks.push(chunk);
  }

  #onField(name: string, value: string, isTruncated: boolean): void {
    const refuse = (message: string) => {
      this.#fault ??= invalid(message, name);
    };
    if (name === "file") refuse(`The part file has no filename. ${HOW_TO_UPLOAD}`);
    else if (isTruncated) refuse(`The field ${name} is over ${MAX_FORM_FIELD_BYTES / KB} KB. Shorten it.`);
    else if (name in this.fields) refuse(`The field ${name} is given twice. Give it once.`);
    else if (this.#areFieldsInUse) {
      refuse(`The field ${name} follows a file of over ${MAX_UPLOAD_BUFFER_BYTES / MB} MB. Send the file last.`);
    } else this.fields[name] = value;
  }

  #onMalformed(error: unknown): void {
    this.#fault ??= invalid(`The form is malformed or was cut short (${(error as Error).message}). ${HOW_TO_UPLOAD}`);
  }
}
