/** A `Data` rule in wrangler.toml makes a font file a module. */
declare module "*.ttf" {
  const bytes: ArrayBuffer;
  export default bytes;
}

declare module "pdfkit/output" {
  export function toBytes(document: PDFKit.PDFDocument): Promise<Uint8Array>;
}
