export function Brand() {
  const icon = document.querySelector<HTMLLinkElement>("link[rel=icon]")?.href;
  return (
    <div className="brand">
      <img src={icon} alt="" width={26} height={26} />
      Assay
    </div>
  );
}
