import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { extend } from "../../../client/job-input/draft.ts";
import { OPTIONS_BY_NAME } from "../../../client/job-input/options/all.ts";
import { readJob } from "../../../client/job-input/read-job.ts";
import { splitWords } from "../../../client/job-input/words.ts";

export const submitter = {
  user: "ana",
  host: "login1",
  directory: "/home/ana/work",
  environment: {
    PATH: "/opt/bin:/bin",
    HOME: "/home/ana",
    DATA: "/data",
    HF_TOKEN: "t0ken",
    DB: "postgres://ana:pw@db/x",
    TOKENIZERS_PARALLELISM: "false",
    CUDA_VISIBLE_DEVICES: "0",
  },
};

/** Reads a job from `--name=value` flags and a command, the content of a script, or that of a job file. */
export async function read(
  flags = "",
  { script, file, command = script || file ? [] : ["true"], shell = {}, ...rest } = {},
) {
  const warnings = [];
  const warn = (message) => warnings.push(message.replace(`${folder}/`, ""));
  const folder = mkdtempSync(join(tmpdir(), "berth-input-"));
  const saved = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  try {
    const drafts = splitWords(flags, "directive").map((word) => {
      const [, name, value = "true"] = /^--([^=]+)(?:=(.*))?$/s.exec(word);
      return OPTIONS_BY_NAME.get(name).read(value, { inDirective: false, warn });
    });
    const sources = {
      flags: drafts.reduce(extend, {}),
      file: file && saved("job.yaml", file),
      words: script ? [saved("job.sh", script), ...command] : command,
      isCommand: !script,
      ignoreUnsupported: false,
      ...rest,
    };
    const { id, spec } = await readJob(sources, { ...submitter, ...shell }, warn);
    return { id, spec, warnings };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
