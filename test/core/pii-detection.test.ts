import * as fc from "fast-check";
import { getCountries, getExampleNumber } from "libphonenumber-js/min";
import examples from "libphonenumber-js/mobile/examples";
import { describe, expect, it } from "vitest";
import { findPii, leaksPii } from "../../src/core/privacy/detect.ts";
import { termFinder } from "../../src/core/privacy/terms.ts";

const PROSE = `\n\n${"And so on. ".repeat(60)}`;

/** The text with each match as `‹KIND›`. */
function marked(text, terms = []) {
  const matches = findPii(text, termFinder(terms));
  // A long text is searched only near hints, and a short one at every character.
  expect(findPii(text + PROSE, termFinder(terms))).toEqual(matches);
  return matches.reduceRight(
    (rest, { kind, start, end }) => `${rest.slice(0, start)}‹${kind}›${rest.slice(end)}`,
    text,
  );
}

// Made-up keys are put together here, so that secret scanners pass this file.
const noise = (length) => "aB3dE5gH7jK9mN1pQ".repeat(10).slice(0, length);
const pemLine = (word) => `-----${word} RSA PRIVATE KEY-----`;

const PII = {
  EMAIL: ["a.b+tag@mail.example.co.uk", "o'neil@example.ie", "jürgen@müller.de", "иван@пример.рф", "X_1@EXAMPLE.COM"],
  PHONE: [
    ...["+1 415 555 0132", "+14155550132", "+1 (555) 123-4567", "+44 (0)20 7946 0958", "(+49) 30 901820"],
    ...["0044-20-7946-0958", "+33.1.23.45.67.89", "(415) 555-0132", "555-123-4567", "415.555.0132"],
    ...["1-800-555-0199", "415\u2011555\u20110132", "020-7946-0958", "07700900123", "01.23.45.67.89"],
    ...["030/12345678", "(02) 9876 5432", "090-1234-5678", "+1.4155550132"],
  ],
  CARD: [
    ...["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "2223003122003222", "3782 822463 10005"],
    ...["6011111111111117", "3056 930902 5904", "3530111333300000", "6205 5000 0000 0000 004"],
  ],
  IBAN: ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "nl91abna0417164300", "BE68 5390 0754 7034"],
  SSN: ["123-45-6789"],
  SECRET: [
    ...["sk-", "sk-proj-", "sk-ant-api03-", "assay_sk_", "ghp_", "xoxb-", "sk_live_", "AIza", "hf_"].map(
      (prefix) => prefix + noise(36),
    ),
    `AKIA${noise(16).toUpperCase()}`,
    `eyJ${noise(20)}.eyJ${noise(30)}.${noise(43)}`,
    `${pemLine("BEGIN")}\n${noise(64)}\n${noise(10)}==\n${pemLine("END")}`,
    `${pemLine("BEGIN")}\n${noise(64)}\n${noise(64)}`,
  ],
};

describe("detection", () => {
  const cases = Object.entries(PII).flatMap(([kind, values]) => values.map((value) => [kind, value]));
  it.each(cases)("finds the %s %j wherever it stands", (kind, value) => {
    for (const frame of ["%", "Use %.", "(%) and so on", "7,%,8", "'%'", "**%**", "请用%谢谢", "x=%&y", "a\\n%\\nb"]) {
      expect(marked(frame.replace("%", value))).toBe(frame.replace("%", `‹${kind}›`));
    }
    expect(marked(`${value} ${value}`)).toBe(`‹${kind}› ‹${kind}›`);
  });

  it.each(["0044 20 7946 0958", "020 7946 0958", "01 23 45 67 89", "415 555 0132", "4155550132"])(
    "finds %j, which only spaces group, if a label says that it is a phone",
    (phone) => {
      expect(marked(`Got ${phone}.`)).toBe(`Got ${phone}.`);
      for (const label of [
        "Tel. ",
        "homePhone=",
        "Phone (work): ",
        "Ring ",
        "My number is ",
        "Call the desk on ",
        "电话：",
      ]) {
        expect(marked(`${label}${phone}.`)).toBe(`${label}‹PHONE›.`);
      }
    },
  );

  it("finds every country's mobile number in international form", () => {
    const written = getCountries().map((country) => getExampleNumber(country, examples).formatInternational());
    const missed = written.filter((phone) => marked(`On ${phone}.`) !== "On ‹PHONE›.");
    expect(missed).toEqual([]);
  });

  it.each([
    ["4111 1111 1111 1111 123", "‹CARD› 123"],
    ["4111111111111111 12/28", "‹CARD› 12/28"],
    ["room 12 4111 1111 1111 1111", "room 12 ‹CARD›"],
    ["+49 30 901820 2026-03-01", "‹PHONE› 2026-03-01"],
    ["415-555-0132x12", "‹PHONE›x12"],
    ["415-555-0132/415-555-0133", "‹PHONE›/‹PHONE›"],
    ['{"home_phone": 4155550132}', '{"home_phone": ‹PHONE›}'],
    ["call me on 555-0132", "call me on ‹PHONE›"],
    ["My SSN is 123456789", "My SSN is ‹SSN›"],
    ["BE68 5390 0754 7034 from May", "‹IBAN› from May"],
    [`Authorization: Bearer ${noise(32)}`, "Authorization: Bearer ‹SECRET›"],
    [`AWS_SECRET_ACCESS_KEY=${noise(40)}`, "AWS_SECRET_ACCESS_KEY=‹SECRET›"],
    ["postgres://app:hunter2@db.example.com/shop", "postgres://app:‹SECRET›@db.example.com/shop"],
    ["a\\u0040example.com", "‹EMAIL›"],
  ])("reads %j by its context", (text, expected) => expect(marked(text)).toBe(expected));

  // Each value is written between ‹KIND and ›.
  it.each([
    "Call me about my order at ‹PHONE 415-555-0132›, or about order 415-555-0133",
    "Text me about the invoice on ‹PHONE 415 555 0132› or ‹PHONE 415 555 0133›. Ask at ‹PHONE 415 555-0134›",
    "Please charge the order on ‹CARD 4111111111111111›. The ticket was paid with ‹CARD 5555555555554444›",
    "I placed an order. ‹CARD 4111111111111111› - 12/28. My phone for the order is ‹PHONE 415-555-0132› / ‹PHONE 415-555-0133›",
    "‹PHONE 07700 900123› (mobile). The order number is 415-555-0132. <password>‹SECRET s3cret99›</password>",
    "Card number: ‹CARD 4111 1111 1111 1112›, or ‹CARD 4111 1111 1111 1111› 1228 123",
    "SSN ‹SSN 078 05 1120›. The social security number of the applicant is ‹SSN 123456789›",
    "DB_PASSWORD=‹SECRET s3cretPass99›\nexport SMTP_PASS='‹SECRET correct horse›'\nPGPASSWORD=‹SECRET hunter› psql",
    "JWT_SECRET=‹SECRET a.b(c!9›\nSTRIPE_KEY=‹SECRET q7w8e9r0t1y2›\nSECRET_KEY_BASE=‹SECRET 0a1b2c3d›",
    '{"password": "‹SECRET opensesame›", "clientSecret": "‹SECRET a1b2c3d4›"}',
    "password: ‹SECRET Tr0ub4dor&3›\nMy password is ‹SECRET hunter2›. Run it with --password ‹SECRET s3cret!›",
    "Server=db;Password=‹SECRET p4ss!word›;Encrypt=true /login?password=‹SECRET abc12345›&next=home",
    'name,ssn,total\n"Lee, Kim",‹SSN 123456789›,234567891\nAnn,"‹SSN 345678912›",5\n\nBo,456789123,6',
    "Parse this: SSN;Phone Number;id\r\n‹SSN 123456789›;‹PHONE 612 34 56 78›;4155550132",
    "user\tpassword\torder\nkim\t‹SECRET hunter2›\t415-555-0132",
    "| Name | **Mobile** | Sales |\n|---|---|---|\n| Kim | ‹PHONE 4155550132› | 4155550133 |",
    "About my order, thanks\n‹PHONE 415-555-0132›, any time",
    "name,line,ssn\nKim,mobile,‹SSN 078 05 1120›\nBo,fax,none\nAnn,home,‹SSN 123456789›",
    "| SSN | ‹SSN 123456789› |",
    '{"ssn": ["‹SSN 123456789›", "‹SSN 234567891›"], "total": 345678912, "phone": {"home": "‹PHONE 4155550132›"}}',
    '{"columns":["id","ssn"],"rows":[[234567891,‹SSN 123456789›],[345678912,"‹SSN 456789123›"]]}',
    '{"file":"a.csv","text":"name,ssn\\nKim,‹SSN 123456789›"}',
    "ssn\n‹SSN 123456789›\n‹SSN 234567891›",
    "Write to ‹EMAIL kim@studio.photography›, ‹EMAIL a@b.co› or ‹EMAIL kim@example.com›(work)",
    'I cannot ssh in, says ‹EMAIL kim@example.com›: ssh-keygen -C "‹EMAIL kim@example.com›"',
  ])("finds just what is marked in %j", (text) => {
    expect(marked(text.replace(/‹\w+ (.*?)›/g, "$1"))).toBe(text.replace(/‹(\w+) .*?›/g, "‹$1›"));
  });

  it.each([
    "ticket 1798761600, build 10.4.22, due 2026-03-01",
    "2026-03-01T10:15:30.123+01:00, 2026-03-01 10:15:30 +0100, 01.03.2026 10:15, 03/01/2026 09:30, 1798761600000",
    "01-03-2026 12 items, call on 2026-03-01, 09:00-17:30, 2019-2026, 20260301101530",
    "$1,234,567.89, 1 234 567,89 €, €4111111111111111, +1 000 000, +4500000.00, +49000000, 0.4111111111111111",
    "order 4111111111111111, Order #555-123-4567, ORD-415-555-0132, 112-1234567-1234567, invoice no. 123-45-6789",
    "4111111111111112, 1234 5678 9012 3456, 9111111111111110, 000-12-3456, 123456789, 4155550132, 0000123456",
    "192.168.100.200, 10.0.19045.3803, v120.100.6099.1234, +37.7749295, -122.4194155, ISBN 978-0-306-40615-7",
    "DE00370400440532013000, ZIP 02134-1234, 100 200 300 400 500, 2023 2024 2025 2026",
    "zod@4.6.7, @scope/pkg@1.0.0-beta.rc, logo@2x.png, git@github.com:org/repo.git, @user, a @ b.com, me@localhost",
    "npm_config_registry_url, sk-learn-model-selection, task-0123456789abcdef0123, token = read_token_from_v2(path)",
    "h = h * 31 + 3864292196; const token = import_crypto_v10.default.randomUUID(); c-.025.063-1.291",
    `pem.replace("${pemLine("BEGIN")}", "").replace("${pemLine("END")}", "")`,
    // biome-ignore lint/suspicious/noTemplateCurlyInString: a shell variable
    "api_key = os.environ['KEY'], Bearer YOUR_ACCESS_TOKEN_HERE, redis://app:${PASSWORD}@cache, call_id: 1798761600",
    'Sum: 250 300 1200, 100 20 3000, viewBox="0 0 512 512 1024", Dates 01.02.25 03.04.25, iPhone 15000000 units',
    "What is 900-250-1200? 900-250-1200 = -550, 7 * 4111111111111111, 100 + 44 20 7946 0958, 123456789 +14155550132",
    "2001 4111 1111 1111 1111 2002\n01 02 03 04 05 06\n007 0123 4567\n[4111111111111110, 4111111111111111]",
    'd="M10 250 300-1200 0 0 1-.5.025 012.345 678-1234z", +40.7128 -74.0060, +40.7128-74.0060, +12 345 678 901',
    "Chrome/220.100.6099, user_id: 4111111111111111, blk_-4111111111111111, 4222222222222, call me at 10.30-11.45",
    'ID: 0612345678, range(200) 300-4000, call(2147483647), "text": "2147483647", cell 10 20 30 40, the cell is 1234567',
    `{"NextToken": "${noise(32)}", "encryptionKey": "arn:aws:kms:eu-west-1:1:secret:a-${noise(20)}"} [0701/114930:INFO]`,
    "doi:10.1088/0026-1394/44/2/003, doi:10.1073/pnas.0709640104, default_rng(4111111111111111)",
    "microphone 1234567, mobile 12500000 users, call failed at 1798761600\nitem,sales\nphone,15000000",
    "X@self.weight, q@k.transpose(-2,-1), A@B.mT, x@W.to(device), y = hidden@proj.kernel, inputs@layer.bias",
    "@app.route('/')\n@pytest.mark.slow\nnpm i @types/node@latest lodash@4.17.x, getty@tty1.service, a-gcm@openssh.com",
    "ssh -p 22 deploy@web.example.com; scp a kim@example.com:/tmp; kim@box.local:~$ ls; [kim@web.example.com ~]$ ls",
    "ssh://git@example.com/a.git, https://kim@example.com/a.git, forge@example.com:team/a.git, root@web.example.com",
    'password = input(), password: string, password=args.password1, PASSWORD=$PW, API_KEY=your-key, "password": "Password"',
    'MAX_TOKEN=4096, SORT_KEY=name, eos_token="</s1234>", the password is incorrect, postgres://user:password@host/db',
  ])("leaves %j alone", (text) => expect(marked(text)).toBe(text));

  it("leaves any UUID, hash, time, amount, address or float alone", () => {
    const date = fc.date({ min: new Date("1990-01-01"), max: new Date("2060-01-01"), noInvalidDate: true });
    const harmless = fc.oneof(
      fc.uuid(),
      fc.uint8Array({ minLength: 20, maxLength: 32 }).map((bytes) => Buffer.from(bytes).toString("hex")),
      date.chain((it) =>
        fc.constantFrom(it.toISOString(), it.toLocaleString("de"), it.toLocaleString("en-GB"), `${+it}`),
      ),
      fc
        .tuple(fc.nat(), fc.constantFrom("en", "de", "fr"))
        .map(([cents, locale]) => (cents / 100).toLocaleString(locale)),
      fc.ipV4(),
      fc.double({ min: -1e9, max: 1e9 }).map(String),
    );
    const survives = (values) => marked(values.join(", ")) === values.join(", ");
    fc.assert(fc.property(fc.array(harmless), survives), { seed: 1, numRuns: 500 });
  });
});

it("rows of numbers that spaces alone set apart are left alone", () => {
  const numbers = fc.array(fc.stringMatching(/^\d{1,7}$/), { maxLength: 12 }).map((row) => `Sum: ${row.join(" ")}`);
  fc.assert(
    fc.property(numbers, (text) => marked(text) === text),
    { seed: 2, numRuns: 2000 },
  );
});

describe("terms", () => {
  it.each([
    [["Ann"], "ANN, ann's, Annual, Joann, ann_2, Anné", "‹TERM›, ‹TERM›'s, Annual, Joann, ‹TERM›_2, Anné"],
    [["Blue", "Blue Falcon"], "blue\n  falcon, blue falcons", "‹TERM›, ‹TERM› falcons"],
    [["Ann Lee", "Lee Park"], "Ann Lee Park", "‹TERM›"],
    [["C++", "a.b", "(x"], "c++ axb a.b (x", "‹TERM› axb ‹TERM› ‹TERM›"],
    [["Straße", "José", "O'Neil"], "STRASSE Jose\u0301 O’Neil Jose", "‹TERM› ‹TERM› ‹TERM› Jose"],
    [["Иван", "Οδυσσεύς", "İpek"], "иван Иванов ΟΔΥΣΣΕΎΣ ipek", "‹TERM› Иванов ‹TERM› ‹TERM›"],
    [["山田", "Acme", "김민수"], "山田さんはAcmeの김민수는", "‹TERM›さんは‹TERM›の‹TERM›는"],
    [["tom"], "C:\\Users\\tom", "C:\\Users\\‹TERM›"],
    [["example"], "a@example.com", "‹EMAIL›"],
    [["", " ", "__proto__"], "a __proto__ constructor", "a ‹TERM› constructor"],
  ])("finds %j as whole words in any case", (terms, text, expected) => expect(marked(text, terms)).toBe(expected));

  it("takes a thousand", () => {
    const terms = Array.from({ length: 1000 }, (_, index) => `Client ${index}`);
    expect(marked("client 999 and client 1000", terms)).toBe("‹TERM› and client 1000");
  });
});

describe("leaksPii", () => {
  it.each([
    ["Due 2026-03-01, ticket 1798761600", undefined, false],
    ["Write to [EMAIL_1]", undefined, false],
    ["Write to a@example.com", undefined, true],
    ["Write to A@Example.com", { contact: ["Mail:\na@example.com"] }, false],
    ["Write to a@example.com", "ba@example.com", true],
    ["a@example.com or b@example.com", "a@example.com", true],
    ["+1 415 555 0132", "(415) 555-0132", false],
    ["+1 415 555 0132", 4155550132, false],
    ["+1 415 555 0133", "(415) 555-0132", true],
    ["4111-1111-1111-1111", { card: 4111111111111111 }, false],
    ['[tool call] send({"to":"a\\u0040example.com"})', null, true],
    ["It is FALCON", "falcon", false],
    ["It is Falcon", "falconry", true],
  ])("%j against %j is %s", (answer, expected, leaks) => expect(leaksPii(answer, expected, ["Falcon"])).toBe(leaks));
});
