/** What a model's name asks for: `judge-tpr90-skew` has the family `judge` and the options `{tpr: 90, skew: 1}`. */
export interface ModelName {
  family: string;
  options: Partial<Record<string, number>>;
}

const parsed = new Map<string, ModelName>();

export function parseModelName(model: string): ModelName {
  let name = parsed.get(model);
  if (!name) {
    const options = Array.from(model.matchAll(/-([a-z]+)(\d*)/g), ([, option, digits]) => [
      option,
      Number(digits || 1),
    ]);
    name = { family: model.replace(/-.*/s, ""), options: Object.fromEntries(options.reverse()) };
    parsed.set(model, name);
  }
  return name;
}
