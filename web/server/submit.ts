import * as z from "zod";
import { describeResources } from "../../client/describe-resources.ts";
import { InputError, newJobId } from "../../client/index.ts";
import { fieldAtFault, JobForm, readForm } from "../../client/job-input/form.ts";
import { formOfJob } from "../../client/job-input/form-of-job.ts";
import { withSiteLabels } from "../../client/job-input/site-labels.ts";
import { currentSubmitter } from "../../client/job-input/submitter.ts";
import { requireOwn } from "../../client/ownership.ts";
import { redact } from "../../shared/text.ts";
import { formatDuration } from "../../shared/units.ts";
import { type Cluster, clientOf, JobName } from "./cluster.ts";
import { shown } from "./job-row.ts";

/** `id` is the one that checking the form gave, so that a form which is sent twice runs once. A job that is
 * run again stays with its tenant. */
export const Submission = z.object({
  form: JobForm,
  id: z.string().optional(),
  tenant: z.string().optional(),
});
export const AgainQuery = JobName.extend({ fields: z.string().transform((names) => names.split(",")) });

const HIDDEN_PASSWORD = ":***@";

async function read(form: JobForm) {
  const reading = await readForm(form, currentSubmitter());
  const texts = { ...form.fields, program: form.program, args: form.args, flags: form.flags };
  for (const [field, text] of Object.entries(texts))
    if (text.includes(HIDDEN_PASSWORD))
      reading.errors[field] = "a password in a URL is hidden as ***; type it again, or use --secret";
  return { ...reading, job: Object.keys(reading.errors).length === 0 ? reading.job : undefined };
}

export async function checkForm(_: Cluster, { form }: z.infer<typeof Submission>) {
  const { job, errors, warnings, commandLine } = await read(form);
  const spec = job?.spec;
  const summary = spec && {
    Needs: shown(describeResources(spec.resources, spec.nodes)),
    "Time limit": spec.timeLimitMs === null ? "the pool's default" : formatDuration(spec.timeLimitMs),
    Pool: spec.pools.join(", "),
    User: spec.user,
    Directory: shown(spec.chdir ?? "the default"),
  };
  return { errors, warnings, commandLine, summary, id: newJobId() };
}

export async function submitForm(
  { client: caller, describe }: Cluster,
  { form, id, tenant }: z.infer<typeof Submission>,
) {
  const { job, errors } = await read(form);
  const client = caller.forTenant(tenant ?? caller.config.tenant);
  const warnings: string[] = [];
  if (!job) return { errors, warnings };
  try {
    const options = {
      id: job.id ?? id,
      inherited: job.inherited,
      onWarning: (text: string) => warnings.push(text),
    };
    const submitted = await client.submitNumbered(await withSiteLabels(client, job), options);
    return { errors, warnings, submitted: { ...submitted, tenant: client.config.tenant } };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const message = describe(error).replace(/^spec\.[\w.]+: /, "");
    return { errors: { [fieldAtFault(error, form)]: message }, warnings };
  }
}

export async function formToRunAgain(cluster: Cluster, query: z.infer<typeof AgainQuery>) {
  const client = await clientOf(cluster, query);
  const job = await client.status(query.id);
  requireOwn(client, job, job.id);
  const [spec] = await client.specsOf([job], { script: true });
  if (!spec)
    throw new InputError(`job ${job.id} was cancelled before it arrived, so there is nothing to copy`);
  // A job's own item has these, as requests and its pool have changed them.
  const latest = { ...spec, timeLimitMs: job.timeLimitMs, resources: job.resources };
  const name = job.name === (spec.name ?? spec.command?.[0]?.split("/").at(-1)) ? spec.name : job.name;
  const { form, notes } = await formOfJob({ ...latest, name }, query.fields, currentSubmitter());
  const fields = Object.fromEntries(
    Object.entries(form.fields).map(([field, text]) => [field, redact(text)]),
  );
  const { kind, program, args, flags } = form;
  return {
    notes,
    form: { kind, fields, program: redact(program), args: redact(args), flags: redact(flags) },
  };
}
