/**
 * Gives the page's nonce to each style element that a script creates. Several of the UI libraries write style sheets
 * and take no nonce. A style element in injected markup does not come this way, so the policy still refuses it.
 */
export function admitScriptedStyles(): void {
  const nonce = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.content ?? "";
  const create = document.createElement.bind(document);
  document.createElement = (tag: string, options?: ElementCreationOptions) => {
    const element = create(tag, options);
    if (tag === "style") element.nonce = nonce;
    return element;
  };
}
