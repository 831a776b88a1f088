// @cloudflare/vitest-pool-workers wraps an entrypoint's prototype in one more Proxy for every request and every Durable
// Object (`createProxyPrototypeClass`), so after a thousand requests each takes a second. One layer does the same job.
const layered = new WeakSet();

globalThis.Proxy = new Proxy(Proxy, {
  construct(NativeProxy, [target, handler]) {
    if (layered.has(target)) return target;
    const proxy = new NativeProxy(target, handler);
    if (Object.hasOwn(target, "constructor") && String(handler.get).includes("getUnknownPrototypeKey"))
      layered.add(proxy);
    return proxy;
  },
});
