import { describe, expect, it } from "vitest";
import { readTable } from "../../src/core/cases/table-rows.ts";
import { sha256Hex } from "../../src/core/digest.ts";
import { readFile } from "../support/case-file.ts";

const casesOf = async (content, options?) => (await readFile(content, options)).cases;
const warningsOf = async (content) =>
  (await readFile(content)).warnings.map((it) => `${it.code}: ${it.message}`).join("\n");

const CLEAN = [
  { id: "1", input: "zip, please", expected: "00501" },
  { id: "2", input: 'Say "hi"\nnow', expected: "é" },
];
const [A, B] = CLEAN.map((row) => JSON.stringify(row));
const ROWS = '1,"zip, please",00501\n2,"Say ""hi""\nnow",é\n';
const CSV = `id,input,expected\n${ROWS}`;

describe("the same cases, however they were saved", () => {
  it.each(
    Object.entries({
      "JSONL with a mark, CRLF, blank lines and no last line feed": `\uFEFF\r\n${A}\r\n  \r\n${B}`,
      "joined JSONL files": `\uFEFF${A}\n\uFEFF${B}\n`,
      "objects on one line": `${A}${B}`,
      "objects with commas": `${A},\n${B},\n`,
      "indented objects": CLEAN.map((row) => JSON.stringify(row, null, 2)).join("\n"),
      "an indented list": JSON.stringify(CLEAN, null, "\t"),
      "numeric ids, other keys, other case and nulls": `{"expected":"00501","ID":1,"Input":"zip, please","rubric":null,"x":1}\n${B}`,
      CSV,
      "a mark and CRLF": `\uFEFF${CSV.replaceAll("\n", "\r\n")}`,
      "bare carriage returns": CSV.replaceAll("\n", "\r").trimEnd(),
      "mixed line ends": CSV.replace("\n", "\r\n"),
      semicolons: 'id;input;expected\n1;zip, please;00501\n2;"Say ""hi""\nnow";é',
      "a sep line": 'sep=;\nid;input;expected\n1;zip, please;00501\n2;"Say ""hi""\nnow";é',
      tabs: 'id\tinput\texpected\n1\tzip, please\t00501\n2\t"Say ""hi""\nnow"\té',
      "a padded header in another case": ` ID , Input ,EXPECTED \n${ROWS}`,
      "a space after each comma": 'id, input, expected\n1, "zip, please", 00501\n2, "Say ""hi""\nnow", é',
      "a quoted header": `"id","input","expected"\n${ROWS}`,
      "empty rows": `\n,,\nid,input,expected\n,,\n \n${ROWS},,\n\n`,
      "empty columns": ',id,,input,expected,\n,1,,"zip, please",00501,\n,2,,"Say ""hi""\nnow",é,',
      "a separator after each row": 'id,input,expected\n1,"zip, please",00501,\n2,"Say ""hi""\nnow",é,',
      "row numbers": ',id,input,expected\n0,1,"zip, please",00501\n1,2,"Say ""hi""\nnow",é',
      "a title": `Support cases, March\n\n${CSV}`,
      "a title in brackets, and details": `[Draft] cases,,\nExported:,2026-03-01,\n# note\n${CSV}`,
      "a repeated header": CSV.replace("\n2,", "\nid,input,expected\n2,"),
    }),
  )("%s", async (_, content) => {
    const canonical = CLEAN.map(({ id, input, expected }) => `${JSON.stringify({ expected, id, input })}\n`).join("");
    for (const name of ["upload", "cases.csv", "cases.jsonl"]) {
      expect(await readFile(content, { name })).toMatchObject({ cases: CLEAN, digest: sha256Hex(canonical) });
    }
  });
});

describe("tables", () => {
  const hi = [{ role: "user", content: "hi" }];
  const tools = [{ type: "function", function: { name: "f" } }];

  it.each([
    ["Document,focus area,expected\na,,b", [{ input: { Document: "a", "focus area": "" }, expected: "b" }]],
    ["Contract cases\ndocument;focus\na, b;c", [{ input: { document: "a, b", focus: "c" } }]],
    ["Contract cases\ninput\na", [{ input: "a" }]],
    ["word,antonym\ninput,output", [{ input: { word: "input", antonym: "output" } }]],
    ["question\ninput\nb", [{ input: { question: "input" } }, { input: { question: "b" } }]],
    ["input\ninput\na;b|c", [{ input: "input" }, { input: "a;b|c" }]],
    ['input,expected\n a 5" pipe ,=1+1', [{ input: ' a 5" pipe ', expected: "=1+1" }]],
    ['input,expected\n"{""a"":1}","{""b"":2}"', [{ input: '{"a":1}', expected: '{"b":2}' }]],
    [
      "input,expected\na,1\nTotal,5\nSum,somme",
      [
        ["a", "1"],
        ["Total", "5"],
        ["Sum", "somme"],
      ].map(([input, expected]) => ({ input, expected })),
    ],
    ['input,metadata\na,"{""k"": "" e\u0301""}"', [{ input: "a", metadata: { k: "é" } }]],
    ['input\n"[1, 2]"', [{ input: "[1, 2]" }]],
    [`input\ttools\n${JSON.stringify(hi)}\t${JSON.stringify(tools)}\nb\t`, [{ input: hi, tools }, { input: "b" }]],
    ["input,output,label\na,,fail\nb,,", [{ input: "a", output: "", label: "fail" }, { input: "b" }]],
    ["__proto__,constructor\na,b", [JSON.parse('{"input": {"__proto__": "a", "constructor": "b"}}')]],
  ])("reads %j", async (content, cases) => {
    expect(JSON.stringify(await casesOf(content, { name: "a.csv" }))).toBe(JSON.stringify(cases));
  });

  it("takes the separator of one column from the file's name", async () => {
    expect(await casesOf("input\na, b", { name: "a.tsv" })).toEqual([{ input: "a, b" }]);
  });
});

describe("fields", () => {
  it("reads the usual ways to write a label", async () => {
    const labels = ["Pass", "yes", "TRUE", " 1 ", true, 1, "FAIL", "No", "false", "0", false, 0];
    const cases = await casesOf(JSON.stringify(labels.map((label) => ({ input: "q", output: 8, label }))));
    expect(cases).toEqual(labels.map((_, n) => ({ input: "q", output: "8", label: n < 6 ? "pass" : "fail" })));
  });

  it("keeps values that are falsy", async () => {
    const rows = [0, false, ""].map((expected) => ({ input: "", expected }));
    expect(await casesOf(JSON.stringify(rows))).toEqual(rows);
    expect(await casesOf('{"id": 0, "input": "a"}')).toEqual([{ id: "0", input: "a" }]);
  });

  it("keeps every digit of a long integer, but leaves a tool's bounds numbers", async () => {
    const tools = '[{"type":"function","function":{"name":"f","parameters":{"maximum":9223372036854775807}}}]';
    const row = `{"id":9007199254740993,"input":{"n":[-12345678901234567890,9007199254740991,0.12345678901234568]},"tools":${tools}}`;
    const input = { n: ["-12345678901234567890", 9007199254740991, 0.12345678901234568] };
    expect(await casesOf(row)).toEqual([{ id: "9007199254740993", input, tools: JSON.parse(tools) }]);
  });

  it("mends a lone surrogate, which could not be hashed", async () => {
    expect(await casesOf('{"input": "a\\ud800"}')).toEqual([{ input: "a\uFFFD" }]);
  });

  it("follows columns, which also frees a field's name", async () => {
    const columns = { expected: "label", output: null };
    expect(await casesOf("output,label\na,spam", { columns })).toEqual([{ input: { output: "a" }, expected: "spam" }]);
    const typo = readFile("input,answer\na,b", { columns: { output: "anwser" } });
    await expect(typo).rejects.toThrow(/"anwser", which the file lacks.*"answer"/);
    await expect(readFile('{"q": "a"}\n{"x": "b"}', { columns: { input: "q" } })).rejects.toThrow(
      'line 2: The row has no "q"',
    );
    await expect(readFile("a\nb", { columns: { input: "a", output: "A" } })).rejects.toThrow("both input and output");
  });
});

describe("a table without a header", () => {
  const name = "a.csv";

  it.each([
    "What is 2+2?,4",
    "What is 2+2?,4\nCapital of France,Paris\nLargest planet,Jupiter",
    "Capital of France?,Paris\nWhat is 2+2?,4",
    "I would not watch it again,negative\nSuperb,positive\nDull,negative",
    "1;hello;bonjour\n2;cat;chat",
    "Why is the sky blue?\nHow do planes fly?",
  ])("is refused: %j", async (content) => {
    await expect(readFile(content, { name })).rejects.toThrow(/line 1: .*looks like a case.*"header": \["input"/);
  });

  it.each([
    "country,2023,2024\nNorway,5.5,5.6",
    "0,1\n5,6",
    "question,answer,pass\nWhat is 2+2?,4,pass",
    "Full contract text,Price (EUR)\nThe parties agree to the following.,9",
    "How did you hear of us?,Plan\nRadio,Pro",
    "What we asked in March.\ndocument,focus\na,b",
  ])("is told from one that has a header: %j", async (content) => {
    expect(await casesOf(content, { name })).toHaveLength(1);
  });

  it("takes its names from columns, which can also vouch for a header", async () => {
    const columns = { header: ["input", "expected"] };
    const cases = [
      { input: "Add 2, 2", expected: "4" },
      { input: "[x]", expected: "y" },
    ];
    for (const content of ["Add 2, 2;4\n[x];y", '\n"Add 2, 2",4\n[x],y', "input\texpected\nAdd 2, 2\t4\n[x]\ty"]) {
      expect(await casesOf(content, { columns })).toEqual(cases);
    }
    await expect(readFile("a,b\nc", { columns })).rejects.toThrow("line 2: The row has 1 cell");
    await expect(readFile(A, { name: "a.jsonl", columns })).rejects.toThrow("is for tables");
    expect(await casesOf("Why so?,1\nWhy not?,2", { columns: { header: true } })).toEqual([
      { input: { "Why so?": "Why not?", 1: "2" } },
    ]);
  });
});

describe("outputs, metadata and assertions", () => {
  const cell = (value) => `"${JSON.stringify(value).replaceAll('"', '""')}"`;
  const steps = [{ role: "tool", content: "found" }];
  const rich = { answer: "Oslo", context: ["Oslo is the capital."], steps, scores: { cited: true }, latency_ms: 12 };
  const assertions = Array(20).fill({ type: "contains", value: "Oslo" });

  it("are the same from JSON and from a table", async () => {
    const cases = [
      { input: "a", output: rich, outputs: { old: "Bergen", new: rich }, metadata: { topic: "geo", n: 1 }, assertions },
      { input: "b", outputs: { new: { error: "timeout", latency_ms: 9 } } },
    ];
    const json = await readFile(JSON.stringify(cases));
    const rows = `a,${cell(rich)},Bergen,${cell(rich)}, geo,${cell({ n: 1 })},${cell(assertions)}\nb,,,${cell(cases[1].outputs.new)},,,`;
    const columns = { outputs: ["old", "new"], metadata: ["topic"] };
    expect(json).toMatchObject({ cases, fields: ["input", "output", "outputs", "metadata", "assertions"] });
    expect(await readFile(`input,output,Old,new,Topic,metadata,assertions\n${rows}`, { columns })).toEqual(json);
    expect(await readFile(JSON.stringify(cases), { columns })).toEqual(json);
  });

  it("leave metadata among the variables, but no output or assertion", async () => {
    const columns = { outputs: ["a"], metadata: ["topic"] };
    expect(await casesOf(`q,topic,a,assertions\nx,geo,y,${cell(assertions)}\nz,,,`, { columns })).toEqual([
      { input: { q: "x", topic: "geo" }, outputs: { a: "y" }, metadata: { topic: "geo" }, assertions },
      { input: { q: "z", topic: "" } },
    ]);
    const metadata = { topic: "geo" };
    expect(await casesOf(JSON.stringify({ q: "x", metadata }))).toEqual([{ input: { q: "x", metadata }, metadata }]);
    expect(await casesOf(JSON.stringify({ input: metadata }), { columns: { metadata: ["topic"] } })).toEqual([
      { input: metadata, metadata },
    ]);
  });

  it("stay variables where they have another shape", async () => {
    const rows = [
      { metadata: "", outputs: [], assertions: null },
      { metadata: "draft", outputs: ["a", "b"], assertions: [{ type: "fact", text: "Water is wet." }] },
      { metadata: [1], outputs: { total: 3 }, assertions: "assert f(1) == 2" },
    ];
    expect(await casesOf(JSON.stringify(rows))).toEqual(rows.map((input) => ({ input })));
    expect(await casesOf("metadata,assert\ndraft,x == 1")).toEqual([
      { input: { metadata: "draft", assert: "x == 1" } },
    ]);
  });

  it.each([{ answer: 4 }, { error: "no such city" }, { answer: "a", confidence: 1 }, { steps: ["add"], answer: "4" }])(
    "leave a model's JSON answer in a cell as text: %j",
    async (answer) => {
      const { cases, warnings } = await readFile(`input,output\na,${cell(answer)}`);
      expect([cases[0].output, warnings[0].code]).toEqual([JSON.stringify(answer), "output_kept_as_text"]);
    },
  );

  it.each([
    ['{"input": "a", "output": {"context": "b"}}', /line 1: output: Give an answer or an error/],
    ['{"input": "a", "output": {"answer": "b", "contxt": "c"}}', /output: .*"contxt"/],
    ['{"input": "a", "output": {"answer": {"role": "user", "content": "b"}}}', /output.answer/],
    ['{"input": "a", "outputs": {"v2": {"answer": "b", "scores": {"f1": 0.5}}}}', /outputs.v2.scores.f1/],
    ['{"input": "a", "outputs": ["b"]}', /outputs is .*not an object/],
    ["input,metadata\na,draft", /line 2: metadata is "draft".*"metadata": null/],
    [`input,output\na,${cell({ answer: "b", latency_ms: "slow" })}`, /line 2: output.latency_ms/],
    ['{"q": "a", "assertions": [{"type": "contians", "value": "b"}]}', /line 1: assertions\[0\].type/],
    ['{"q": "a", "assertions": [{"type": "completed"}, {"type": "regex_match", "value": "("}]}', /assertions\[1\]/],
    [JSON.stringify({ input: "a", assertions: [...assertions, assertions[0]] }), /over 20/],
    [`q,assertions\na,"[{'type': 'completed'}]"`, /line 2: Not valid JSON.*json.dumps/],
    [`q,assertions\na,${cell(assertions)}\nb,contains Oslo`, /line 3: Not valid JSON/],
    [`q,assertions\na,contains Oslo\nb,${cell(assertions)}`, /line 3: .*another shape on line 2/],
  ])("are refused with their line (%#)", async (content, message) => {
    await expect(readFile(content)).rejects.toThrow(message);
  });

  it("are refused if a listed column is missing or disagrees", async () => {
    await expect(readFile("input,a\nx,y", { columns: { outputs: ["a", "b"] } })).rejects.toThrow(
      '"b", which the file lacks',
    );
    const twice = readFile('{"input": "x", "a": 1, "metadata": {"a": 2}}', { columns: { metadata: ["a"] } });
    await expect(twice).rejects.toThrow("one value in metadata and another");
  });
});

describe("a table that is not of cases", () => {
  const read = (text) =>
    readTable([Buffer.from(text)], "a.csv", { required: ["item_id", "verdict"], optional: ["critique"] });

  it("is read as a spreadsheet saves it", async () => {
    expect(await read('\uFEFFMy labels;;\r\nItem_ID;answer;Verdict\r\n1;"a\r\nb";TRUE\r\n;;\r\n2;c;')).toEqual([
      { line: 3, cells: { item_id: "1", verdict: "TRUE", critique: "" } },
      { line: 6, cells: { item_id: "2", verdict: "", critique: "" } },
    ]);
  });

  it.each(["", "item_id,grade\n1,pass", "item_id,verdict,Verdict\n1,a,b"])("needs its header: %j", async (text) => {
    await expect(read(text)).rejects.toThrow("each of item_id, verdict once");
  });
});

describe("warnings", () => {
  it.each([
    [CSV, /^$/],
    ["input,output\na,b", /^$/],
    ["question,language,title,text\na,b,c,d", /^$/],
    [
      '{"input": "a", "expcted": "b"}',
      /fields_ignored: .*"expcted".*\npossible_misspelling: .*{"expected": "expcted"}/,
    ],
    ["document,expected_output\na,b", /possible_misspelling: "expected_output" was not read as expected/],
    ['{"input": "a"}\n{"inptu": "b"}', /input_missing: .*line 2/],
    ["input,output,label\na,b,pass\nc,d,\ne,f,", /output_without_label: .*line 3 and 1 more/],
    ["text,label\na,1", /label_without_output: .*"expected": "label"/],
    [`\nTitle\n${CSV}`, /lines_skipped: .*line 2/],
    ['input\n{"a": 1}', /json_kept_as_text/],
    ['{"id": 12345678901234567890, "input": "a"}', /long_integers/],
  ])("of %j", async (content, expected) => {
    expect(await warningsOf(content)).toMatch(expected);
  });
});

describe("refusals", () => {
  it.each([
    ["", /no cases/],
    [" \n", /no cases/],
    ["[]", /no cases/],
    ["input,expected\n", /no cases/],
    ["What is 2+2?\nWhy?", /line 1: This is neither JSON nor a table/],
    [Buffer.from("input\na\ncaf\xe9\n", "latin1"), /The file is not UTF-8/],
    [Buffer.from("\uFEFFinput\na", "utf16le"), /The file is not UTF-8/],
    [Buffer.from("input\na", "utf16le"), /not UTF-8.*zero byte/],
    [Buffer.from("input\né").subarray(0, -1), /The file is not UTF-8/],

    [
      `${A}\n{"input": "a"\n{"input": "b}\n{"input": 'c'}\noops\n${B}`,
      /line 2: .*\nline 3: .*\nline 4: .*\nline 5: .*"oops"\.$/,
    ],
    [`${A}\n{"input": "a`, /line 2: .*never closed/],
    [`[\n${A},\n${B}\n`, /line 3: The list is never closed/],
    [`[${A}]\n[${B}]`, /line 2: Text follows the list/],
    ['["a", "b"]', /line 1: Expected a JSON object/],
    ['{"input": "a", "x": {"input": 1}, "input": "b"}', /The key "input" is given twice/],
    ['{"input": "a", "Input": "b"}', /Both "input" and "Input"/],
    [`{"cases": [${A}, ${B}]}`, /seems to wrap the cases/],
    [`{"name": "x", "rows": [${A}]}`, /seems to wrap the cases/],
    ['{"input": {"0": "a", "1": "b"}, "expected": {"0": "c", "1": "d"}}', /orient="records"/],
    [`${A}\n{"id": 1, "input": "b"}`, /line 2: The id "1" is also on line 1/],
    ['{"expected": "a"}', /has no input/],
    ['{"input": null}', /input is null/],
    ['{"input": []}', /empty list/],
    ['{"input": [{"role": "usr", "content": "a"}]}', /input\[0\].role/],
    ['{"input": [{"role": "user", "contnet": "a"}]}', /input\[0\]: has no content/],
    ['{"input": "a", "output": {"text": "b"}}', /output.role/],
    ['{"input": "a", "rubric": ["b"]}', /rubric must be text/],
    ['{"input": "a", "tools": [{"name": "f"}]}', /tools\[0\].type/],
    ['{"input": "a", "expected": 1e999}', /too large/],
    [`{"input": "a", "id": "${"x".repeat(201)}"}`, /id is over 200/],
    [`{"input": "a", "x": ${"[".repeat(1e5)}${"]".repeat(1e5)}}`, /64 levels/],
    ['{"input": "a", "__expected": "b"}', /promptfoo/],
    [
      '{"vars": {"q": "a"}, "assert": [{"type": "equals", "value": "b"}]}',
      /assay init --from promptfooconfig.yaml.*`assertions`/,
    ],
    ['{"input": "a", "assert": [{"type": "is-json"}]}', /promptfoo/],
    ['{"input": "a", "expected": NaN}', /line 1: .*no NaN or Infinity. Write null/],
    ["name,vip,amount\nAnn,true,5\nTotal,,5\n,,", /line 3: The last row looks like totals/],
    ["input,output,label\na,b,0\nTOTAL:,,0", /line 3: The last row looks like totals/],
    ["{'input': 'a'}", /json.dumps/],
    ["input,output,label\na,b,1\nTotal,,1", /line 3: The output is empty but is labelled pass/],
    ['{"input": "a", "output": {"role": "assistant", "content": " "}, "label": true}', /empty but is labelled pass/],
    [`{"input": [${"{},".repeat(300_000)}{}]}`, /line 1: input\[0\].role/],

    ["question,__expected1\na,contains:b", /line 1: .*promptfoo.*assertions/],
    ["a,b,a\n1,2,3", /line 1: Two columns are named "a"/],
    ["input,expected,Expected\n1,2,3", /Both "expected" and "Expected"/],
    ['input,expected\n"a\nb",c\nd, e,f\ng\n', /line 4: The row has 3 cells.*\nline 5: The row has 1 cell /],
    ["input,expected\na,b\nHello, world,\n", /line 3: The row has 3 cells/],
    ["input,expected\na,b,c\nd,e\nf,g\n", /stored.\nline 2: The row has 3 cells[^\n]*$/],
    ["input\nHello, world", /line 2: The row has 2 cells.*name the file .tsv/],
    ["```csv\ninput\na\n```", /line 1: .*Markdown fence/],
    ["input,,expected\na,b,c", /line 2: Column 2 holds "b" but has no name/],
    ['input,expected\n"a,b\nc,d', /line 2: A quote is never closed/],
    ['input,expected\n"a,b\n"c",d', /line 2: Text follows a cell's closing quote/],
    ['input, expected\na,b\nc, "d"', /line 3: A space comes before the quote/],
    ["input,expected\n,b", /line 2: input is empty/],
    ["input,output,label\na,b,maybe", /label is "maybe"/],
    ["input,output,label\na,b,constructor", /not pass or fail/],
    ["input,tools\na,search", /Not valid JSON/],
    [`input\n"[{'role': 'user', 'content': 'a'}]"`, /line 2: Not valid JSON/],
  ])("names the line and the cause (%#)", async (content, message) => {
    await expect(readFile(content)).rejects.toThrow(message);
  });

  it("blames only the comment above a list", async () => {
    const error = await readFile(`// exported\n[\n${A}\n]`, { name: "a.json" }).catch((thrown) => thrown);
    expect(error.details).toEqual([{ line: 1, message: expect.stringContaining("// exported") }]);
  });

  it("stops at the twentieth fault", async () => {
    const error = await readFile('{"input": 1}\n'.repeat(1000)).catch((thrown) => thrown);
    expect(error.details).toHaveLength(20);
    expect(error.message).toMatch(/line 20: .*\nThe rest of the file was not checked.$/);
  });

  it.each([
    [() => `input\n${"a\n".repeat(100_001)}`, /line 100002: There are over 100,000 cases/],
    [() => `input\na\n"${"b\n".repeat(2e6)}`, /line 3: The case is over 1 MB/],
    [() => `${A}\n{"input": "a", "x": "${"b".repeat(2 ** 20)}"}`, /line 2: The case is over 1 MB/],
    [() => `${A}\n{"input": "${"b".repeat(4e6)}`, /line 2: The case is over 1 MB/],
    [() => `input,expected\na,b${",".repeat(2 ** 14)}`, /over 16384 cells/],
    [() => `${"a".repeat(60_000)},b\n${"1,2\n".repeat(1000)}`, /column names are far longer/],
    [() => `input\na${"\n".repeat(2 ** 20 + 2)}`, /empty rows/],
  ])("says when a limit is passed (%#)", async (content, message) => {
    await expect(readFile(content())).rejects.toMatchObject({
      isTooLarge: true,
      message: expect.stringMatching(message),
    });
  });
});
