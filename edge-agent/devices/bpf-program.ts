import type { DevicePolicy, DeviceRule } from "./rules.ts";

type Instruction = [opcode: number, destination: number, source: number, offset: number, immediate: number];

export const INSTRUCTION_BYTES = 8;

// These are BPF registers. The context arrives in register 1, which is reused once its three words are
// loaded.
const [RESULT, SCRATCH, TYPE, ACCESS, MAJOR, MINOR] = [0, 1, 2, 3, 4, 5];
const CONTEXT = SCRATCH;

const loadWord = (to: number, offset: number): Instruction => [0x61, to, CONTEXT, offset, 0];
const set = (to: number, value: number): Instruction => [0xb7, to, 0, 0, value];
const copy = (to: number, from: number): Instruction => [0xbf, to, from, 0, 0];
const or = (to: number, from: number): Instruction => [0x4f, to, from, 0, 0];
const and = (to: number, value: number): Instruction => [0x57, to, 0, 0, value];
const xor = (to: number, value: number): Instruction => [0xa7, to, 0, 0, value];
const shiftRight = (to: number, bits: number): Instruction => [0x77, to, 0, 0, bits];
const skipIfZero = (register: number, count: number): Instruction => [0x15, register, 0, count, 0];
const skipUnlessZero = (register: number, count: number): Instruction => [0x55, register, 0, count, 0];
const answer = (allowed: boolean): Instruction[] => [set(RESULT, Number(allowed)), [0x95, 0, 0, 0, 0]];

const TYPE_BITS = { b: 1, c: 2 };

function accessBits(access: string): number {
  return [..."mrw"].reduce((bits, letter, index) => bits | (access.includes(letter) ? 1 << index : 0), 0);
}

/** Differences are gathered in one register and tested once, so the verifier has few paths to walk. */
function matching(mode: DevicePolicy["mode"], { type, major, minor, access }: DeviceRule): Instruction[] {
  const differing = (register: number, value: number | null) =>
    value === null ? [] : [copy(SCRATCH, register), xor(SCRATCH, value), or(RESULT, SCRATCH)];
  // As on v1, an allow rule must cover every kind of access that is asked for, while a deny rule needs only
  // one.
  const verdict =
    mode === "allow"
      ? [
          copy(SCRATCH, ACCESS),
          and(SCRATCH, ~accessBits(access)),
          skipUnlessZero(SCRATCH, 2),
          ...answer(true),
        ]
      : [copy(SCRATCH, ACCESS), and(SCRATCH, accessBits(access)), skipIfZero(SCRATCH, 2), ...answer(false)];
  return [
    copy(RESULT, TYPE),
    xor(RESULT, TYPE_BITS[type]),
    ...differing(MAJOR, major),
    ...differing(MINOR, minor),
    skipUnlessZero(RESULT, verdict.length),
    ...verdict,
  ];
}

/** A little-endian program of type BPF_PROG_TYPE_CGROUP_DEVICE that answers as v1's devices controller would. */
export function compileFilter({ mode, rules }: DevicePolicy): Buffer {
  const instructions = [
    // struct bpf_cgroup_dev_ctx { u32 access << 16 | type; u32 major; u32 minor; }
    loadWord(TYPE, 0),
    loadWord(MAJOR, 4),
    loadWord(MINOR, 8),
    copy(ACCESS, TYPE),
    shiftRight(ACCESS, 16),
    and(TYPE, 0xffff),
    ...rules.flatMap((rule) => matching(mode, rule)),
    ...answer(mode === "deny"),
  ];
  const program = Buffer.alloc(instructions.length * INSTRUCTION_BYTES);
  instructions.forEach(([opcode, destination, source, offset, immediate], index) => {
    const at = index * INSTRUCTION_BYTES;
    program.writeUInt8(opcode, at);
    program.writeUInt8(destination | (source << 4), at + 1);
    program.writeInt16LE(offset, at + 2);
    program.writeInt32LE(immediate, at + 4);
  });
  return program;
}
