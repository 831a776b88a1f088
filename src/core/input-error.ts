/** A fault in what a user supplied. Its message names the cause and the remedy, and is shown to them. */
export class InputError extends Error {
  readonly param: string | null;

  constructor(message: string, param: string | null = null) {
    super(message);
    this.param = param;
  }
}
