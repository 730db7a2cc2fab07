/** The part of pino's logger that Berth uses, so that a test can pass its own. */
export interface Log {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}
