const KiB = 1024;
const MiB = 1024 * KiB;

export const LIMITS = {
  controlBodyBytes: MiB,
  messageBytes: 16 * MiB,
  pendingInputBytes: 32 * MiB,
  /** How far a reader may fall behind before the process that it reads is made to wait. */
  streamBacklogBytes: 256 * KiB,
  /** Of a command that nobody reads, as it is framed. */
  missedOutputBytes: 128 * KiB,
  unseenCommands: 64,
  events: 1000,
  /** An hour's. */
  samples: 720,
  processes: 1024,
  contexts: 32,
  /** One result of a cell, such as a picture. */
  resultBytes: 64 * MiB,
  readersPerProcess: 64,
  terminalSide: 65_535,
  pathBytes: 4095,
  fileBytes: 64 * 1024 * MiB,
  filesPerUpload: 10_000,
  metadataBytes: 4 * KiB,
  metadataKeyBytes: 246,
  listedEntries: 100_000,
  watchers: 64,
  directoriesPerWatcher: 16_384,
  unreadWatchEvents: 16_384,
} as const;
