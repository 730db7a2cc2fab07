export interface ListedMig {
  index: number;
  uuid: string;
  profile: string;
}

export interface ListedGpu {
  uuid: string;
  mig: ListedMig[];
}

/** Reads `nvidia-smi -L`, the only place that gives a MIG device's id and profile. */
export function parseListing(text: string): ListedGpu[] {
  const gpus: ListedGpu[] = [];
  for (const line of text.split("\n").map((each) => each.slice(0, 500).trim())) {
    const [, kind, uuid = ""] = /^(GPU|MIG) .*\(UUID: ([\w/-]+)\)$/.exec(line) ?? [];
    const [, profile, index] = /^MIG\s+(\S+)\s+Device\s+(\d+):/.exec(line) ?? [];
    if (kind === "GPU") gpus.push({ uuid, mig: [] });
    else if (kind && profile) gpus.at(-1)?.mig.push({ index: Number(index), uuid, profile });
  }
  return gpus;
}
