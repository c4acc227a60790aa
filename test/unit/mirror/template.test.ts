import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { BadInput } from "../../../src/mirror/errors.ts";
import { parseTemplate } from "../../../src/mirror/transform/template/parse.ts";
import { Renderer } from "../../../src/mirror/transform/template/render.ts";

const data = { Name: "prod-eu", Labels: { team: "red", "a.b/c": "d" } };
const render = (text: string) => new Renderer(data).render(parseTemplate(text));

test.each([
  ["https://{{.Name}}/", "https://prod-eu/"],
  ['{{ upper (replace .Name "-" "_") }}', "PROD_EU"],
  ['{{ trimSuffix (trimPrefix .Name "prod") "u" }}', "-e"],
  ['{{ default "none" .Labels.absent }} {{ .Labels.team | default "x" | upper }}', "none RED"],
  ['{{ index .Labels "a.b/c" }}{{ index .Labels "constructor" }}', "d"],
  ['{{ if hasPrefix .Name "dev" }}1{{ else if eq .Name "x" "prod-eu" }}2{{ else }}3{{ end }}', "2"],
  ['{{ if and (not .Labels.absent) (or false (ne .Name "")) }}yes{{ end }}', "yes"],
  ["a \n{{- /* note */ -}}\n b {{- .Name -}} \n", "abprod-eu"],
  ['{{ printf "%s:%03d %q" .Name (len .Name) "}}" }}', 'prod-eu:007 "}}"'],
  ["{{ range $k, $v := .Labels }}{{ $k }}={{ $v }};{{ end }}", "a.b/c=d;team=red;"],
  ["{{ with .Labels.team }}{{ . }} {{ $.Name }}{{ end }}", "red prod-eu"],
  ["{{ $x := 1 }}{{ if true }}{{ $x = `two` }}{{ end }}{{ $x }}", "two"],
])("%j gives %j", (template, text) => {
  expect(render(template)).toBe(text);
});

test.each([
  ["{{ .Name", "not closed"],
  ["{{ if .Name }}", "no {{ end }}"],
  ["{{ end }}", "unexpected"],
  ["{{ constructor }}", "not a function"],
  ["{{ .Nmae }}", "there are .Name, .Labels"],
  ["{{ upper }}", "upper takes 1 arguments"],
  ["{{ $x }}", "not declared"],
  [`{{ ${"(".repeat(5000)} }}`, "nested deeper"],
  [`${"{{ range $.Labels }}".repeat(30)}${"{{ end }}".repeat(30)}`, "50000 steps"],
  [`{{ $x := "aaaaaaaa" }}${'{{ $x = replace $x "a" $x }}'.repeat(9)}`, "1 MiB"],
])("template %# is refused", (template, message) => {
  expect(() => render(template)).toThrow(message);
});

test("any template gives text or a clear refusal", async () => {
  const words =
    '{{ }} {{- -}} if else end range with ( ) | . .Name .Labels $x := "a" " 1 , len eq printf slice index';
  const property = fc.property(fc.array(fc.constantFrom(...words.split(" "))), (tokens) => {
    try {
      return typeof render(`{{ ${tokens.join(" ")} }}`) === "string";
    } catch (error) {
      return error instanceof BadInput;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});
