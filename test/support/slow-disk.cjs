// Preloaded into a local cluster to stand in for a slow disk that loses power. It delays each sync of a file, and
// then notes how long the file was when the sync began. `cutPower` in the tests drops all the rest.
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");

const DELAY_MS = 300;

function noteLater(path, bytes) {
  const note = () => fs.appendFileSync(process.env.SYNCED_FILES, `${JSON.stringify([path, bytes])}\n`);
  return new Promise((resolve) => setTimeout(resolve, DELAY_MS)).then(note);
}

if (process.argv.includes("serve")) {
  const { fdatasync } = fs;
  fs.fdatasync = (file, done) =>
    noteLater(fs.readlinkSync(`/proc/self/fd/${file}`), fs.fstatSync(file).size).then(() =>
      fdatasync(file, done),
    );

  const { open } = fs.promises;
  fs.promises.open = async (path, ...rest) => {
    const handle = await open(path, ...rest);
    const sync = handle.sync.bind(handle);
    handle.sync = () => noteLater(fs.realpathSync(path), fs.fstatSync(handle.fd).size).then(sync);
    return handle;
  };
  syncBuiltinESMExports();
}
