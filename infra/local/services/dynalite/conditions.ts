type Values = Record<string, { S?: string; N?: string }>;

/** What a write's input says of its condition. Validating it adds the parsed form. */
export interface Conditional {
  ConditionExpression?: string;
  ExpressionAttributeNames?: unknown;
  Expected?: unknown;
  ExpressionAttributeValues?: Values;
  _condition?: { expression: unknown };
}

/** A condition of this form is valid, and parses the same way, whatever its values are. */
const EQUALITIES = /^(\w+ = :\w+|attribute_not_exists\(\w+\))( OR \w+ = :\w+)*$/;
const MAX_REMEMBERED = 100;

/** Whether a value can be used as it is. dynalite must check or normalise any other. */
function isPlain(value: Values[string]): boolean {
  return Object.keys(value).length === 1 && (value.S !== undefined || /^[1-9]\d{0,14}$/.test(value.N ?? ""));
}

/** A function that builds the parsed `node` again, with other values in the places of `values`. */
function templateOf(node: unknown, values: Values): (others: Values) => unknown {
  const name = Object.keys(values).find((each) => values[each] === node);
  if (name !== undefined) return (others) => others[name];
  const { args }: { args?: unknown[] } = Object(node);
  if (!args) return () => node;
  const parts = args.map((part) => templateOf(part, values));
  return (others) => ({ ...Object(node), args: parts.map((part) => part(others)) });
}

/** Caches parsed conditions. Parsing one costs dynalite more than the write does, and Berth uses only two. */
export function rememberConditions(validate: (input: Conditional) => void): (input: Conditional) => void {
  const templates = new Map<string, (values: Values) => unknown>();
  return (input) => {
    const { ConditionExpression: text, ExpressionAttributeValues: values, ...rest } = input;
    const isSimple = text && values && EQUALITIES.test(text) && Object.values(values).every(isPlain);
    if (!isSimple || rest.ExpressionAttributeNames || rest.Expected) return validate(input);
    const key = JSON.stringify([text, ...Object.keys(values)]);
    const template = templates.get(key);
    if (template) {
      validate(rest);
      input._condition = { expression: template(values) };
      return;
    }
    validate(input);
    if (templates.size < MAX_REMEMBERED) templates.set(key, templateOf(input._condition?.expression, values));
  };
}
