// Keeps a job's variables and script unreadable on their way from its submitter, through the table, to its hosts.
import * as crypto from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { MiB } from "../shared/units.ts";
import { type JobRef, jobKey, type MemberRef, memberKey } from "./names.ts";

/**
 * Where a sealed value may be opened. It opens nowhere else, so one that is copied from the table or a queue is of
 * no use in another job.
 */
export const sealedFor = {
  request: (job: JobRef) => `request ${jobKey(job)}`,
  table: (job: JobRef) => `table ${jobKey(job)}`,
  script: (job: JobRef) => `script ${jobKey(job)}`,
  scriptAnswer: (job: JobRef) => `script answer ${jobKey(job)}`,
  member: (ref: MemberRef) => `member ${memberKey(ref)}`,
  invitation: (job: JobRef, attempt: number) => `invitation ${jobKey(job)}.${attempt}`,
  memberInvitation: (ref: MemberRef) => `member invitation ${memberKey(ref)}`,
};

/** The value was sealed to another key or for another place, or it has been changed. */
export class CannotOpen extends Error {
  override name = "CannotOpen";
}

const FORMAT = "1";
const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const IV_BYTES = 12;
const SALT_BYTES = 16;
const TAG_BYTES = 16;
const MAX_OPENED_BYTES = MiB;
const PEERS_KEPT = 2000;
/** Node takes a raw X25519 private key only in PKCS #8 form, which is these bytes and then the key. */
const PKCS8_HEADER = Buffer.from("302e020100300506032b656e04220420", "hex");

function derive(secret: crypto.BinaryLike, salt: crypto.BinaryLike, purpose: string, bytes: number): Buffer {
  return Buffer.from(crypto.hkdfSync("sha256", secret, salt, `berth ${FORMAT} ${purpose}`, bytes));
}

/**
 * An X25519 key pair. A value is compressed, then encrypted with AES-GCM under a key of its own, which HKDF
 * derives from a random salt and the secret that the sender's and the receiver's key pairs agree on.
 */
export class KeyPair {
  readonly publicKey: string;
  private readonly privateKey: crypto.KeyObject;
  /** Agreeing on a secret takes longer than all the rest, and the same peers come again. */
  private readonly agreed = new Map<string, Buffer>();

  /** The same seed always gives the same pair. It must be long and random. */
  constructor(seed: crypto.BinaryLike = crypto.randomBytes(KEY_BYTES)) {
    const key = Buffer.concat([PKCS8_HEADER, derive(seed, "", "key pair", KEY_BYTES)]);
    this.privateKey = crypto.createPrivateKey({ key, format: "der", type: "pkcs8" });
    this.publicKey = String(this.privateKey.export({ format: "jwk" }).x);
  }

  /** Returns text that only the pair whose public key is `receiver` can open. */
  seal(value: unknown, receiver: string, place: string): string {
    const salt = crypto.randomBytes(SALT_BYTES);
    const cipher = crypto.createCipheriv(CIPHER, ...this.keyAndIv(receiver, salt, this.publicKey, receiver));
    cipher.setAAD(Buffer.from(place));
    const body = [cipher.update(deflateRawSync(JSON.stringify(value))), cipher.final()];
    const bytes = Buffer.concat([salt, cipher.getAuthTag(), ...body]);
    return [FORMAT, this.publicKey, bytes.toString("base64url")].join(".");
  }

  /** Some strings of the right length are no key, since every pair would agree on the same secret with them. */
  canSealTo(receiver: string): boolean {
    try {
      this.agreedWith(receiver);
      return true;
    } catch {
      return false;
    }
  }

  open(sealed: string, place: string): unknown {
    const [format, sender = "", text = ""] = sealed.split(".");
    if (format !== FORMAT) throw new CannotOpen("it is not in a format that this version of Berth knows");
    const bytes = Buffer.from(text, "base64url");
    try {
      const [key, iv] = this.keyAndIv(sender, bytes.subarray(0, SALT_BYTES), sender, this.publicKey);
      const decipher = crypto.createDecipheriv(CIPHER, key, iv, { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(place)).setAuthTag(bytes.subarray(SALT_BYTES, SALT_BYTES + TAG_BYTES));
      const body = Buffer.concat([decipher.update(bytes.subarray(SALT_BYTES + TAG_BYTES)), decipher.final()]);
      return JSON.parse(inflateRawSync(body, { maxOutputLength: MAX_OPENED_BYTES }).toString());
    } catch {
      // The error is not passed on, because a JSON error quotes the text that it could not parse.
      throw new CannotOpen("it was sealed to another key or for another job, or it is damaged or too large");
    }
  }

  private keyAndIv(peer: string, salt: Buffer, sender: string, receiver: string): [Buffer, Buffer] {
    const bytes = derive(this.agreedWith(peer), salt, `${sender} ${receiver}`, KEY_BYTES + IV_BYTES);
    return [bytes.subarray(0, KEY_BYTES), bytes.subarray(KEY_BYTES)];
  }

  private agreedWith(peer: string): Buffer {
    const known = this.agreed.get(peer);
    if (known) return known;
    const publicKey = crypto.createPublicKey({ key: { kty: "OKP", crv: "X25519", x: peer }, format: "jwk" });
    const secret = crypto.diffieHellman({ privateKey: this.privateKey, publicKey });
    if (this.agreed.size >= PEERS_KEPT) this.agreed.clear();
    this.agreed.set(peer, secret);
    return secret;
  }
}
