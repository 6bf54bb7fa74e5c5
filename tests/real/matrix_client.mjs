// One person's client: matrix-js-sdk in its strict mode. Each line of input is a call, and gets one line of output.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [root, baseUrl, userId, deviceId, accessToken] = process.argv.slice(2);
const require = createRequire(`${root}/`);
const print = console.log;
for (const level of ["log", "info", "debug", "trace"]) console[level] = () => {};

const { createClient, MatrixEvent } = await import(require.resolve("matrix-js-sdk"));
const { AllDevicesIsolationMode, OnlySignedDevicesIsolationMode } = await import(
  require.resolve("matrix-js-sdk/lib/crypto-api/index.js")
);
const { encryptAttachment, decryptAttachment } = require("matrix-encrypt-attachment");

const client = createClient({ baseUrl, userId, deviceId, accessToken });
await client.initRustCrypto({ useIndexedDB: false });
const crypto = client.getCrypto();
crypto.setDeviceIsolationMode(new OnlySignedDevicesIsolationMode());
await crypto.bootstrapCrossSigning({ authUploadDeviceSigningKeys: (send) => send(null) });
const synced = new Promise((resolve) => client.once("sync", resolve));
await client.startClient();
await synced;

const calls = {
  async isReadyFor(room, user) {
    const joined = client.getRoom(room)?.getMember(user)?.membership === "join";
    if (!joined || !(await crypto.isEncryptionEnabledInRoom(room))) return false;
    const devices = (await crypto.getUserDeviceInfo([user])).get(user)?.keys() ?? [];
    const statuses = await Promise.all([...devices].map((id) => crypto.getDeviceVerificationStatus(user, id)));
    return statuses.some((status) => status?.signedByOwner);
  },

  async send(room, content) {
    return (await client.sendEvent(room, "m.room.message", content)).event_id;
  },

  async keysFor(room) {
    return (await crypto.exportRoomKeys()).filter((key) => key.room_id === room);
  },

  async sendOnlyToVerified(only) {
    // The strict mode ignores this switch.
    crypto.setDeviceIsolationMode(only ? new AllDevicesIsolationMode(false) : new OnlySignedDevicesIsolationMode());
    crypto.globalBlacklistUnverifiedDevices = only;
    return null;
  },

  async sendFile(room, content, base64) {
    const { data, info } = await encryptAttachment(Uint8Array.from(Buffer.from(base64, "base64")).buffer);
    const uploaded = await client.uploadContent(Buffer.from(data), { type: "application/octet-stream" });
    return calls.send(room, { ...content, file: { ...info, url: uploaded.content_uri } });
  },

  async openFile(file, base64) {
    const plain = await decryptAttachment(Uint8Array.from(Buffer.from(base64, "base64")).buffer, file);
    return Buffer.from(plain).toString("base64");
  },

  // The events are handed in, so that a client can also be shown what it would never be sent.
  async decrypt(events) {
    const results = [];
    for (const raw of events) {
      const event = new MatrixEvent({ ...raw, unsigned: {} });
      await event.attemptDecryption(client.getCrypto());
      const shield = (await crypto.getEncryptionInfoForEvent(event))?.shieldColour;
      results.push({ failure: event.decryptionFailureReason, content: event.getOriginalContent(), shield });
    }
    return results;
  },
};

print("null");
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...parameters] = JSON.parse(line);
  print(JSON.stringify(await calls[name](...parameters)));
}
process.exit(0);
