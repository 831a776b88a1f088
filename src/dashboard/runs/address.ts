// The router decodes a path each time that it reads one, so a name's escapes are written with ~ in place of %.

export function historyHref(projectId: string, name: string): string {
  const escaped = encodeURIComponent(name.toWellFormed()).replaceAll("~", "%7E").replaceAll("%", "~");
  return `/runs/${projectId}/${escaped}/history`;
}

/** A mistyped address is taken as it stands, and then names no run. */
export function nameInHref(escaped: string): string {
  try {
    return decodeURIComponent(escaped.replaceAll("~", "%"));
  } catch {
    return escaped;
  }
}

export const compareHref = (earlierId: string, laterId: string) => `/runs/${earlierId}/${laterId}/compare`;
