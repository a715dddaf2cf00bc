// Parses the document on standard input with AsyncAPI's own parser, and prints what it found.
const { Parser } = require("@asyncapi/parser");
const { AvroSchemaParser } = require("@asyncapi/avro-schema-parser");

const parser = new Parser({ schemaParsers: [AvroSchemaParser()] });
parser.parse(require("fs").readFileSync(0, "utf8")).then(({ document, diagnostics }) => {
  for (const problem of diagnostics.filter((d) => d.severity <= 1)) {
    console.log("problem:", problem.message, problem.path.join("/"));
  }
  for (const operation of document?.operations() ?? []) {
    for (const message of operation.messages()) {
      const fields = Object.keys(message.payload().properties());
      console.log(operation.action(), operation.channels()[0].address(), message.title(), fields.join());
    }
  }
});
