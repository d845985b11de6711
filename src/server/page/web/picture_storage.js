// The bytes of the chat's images, in IndexedDB. One photo would fill localStorage, and take the chat's text with it.

/** @typedef {import("./picture.js").Picture} Picture */

const STORE = "images";
/** @type {Promise<IDBDatabase> | undefined} */
let database;
let lastWrite = Promise.resolve(true);

/** @returns {Promise<IDBDatabase>} */
function open() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("hunch.images");
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    request.onerror = () => reject(request.error);
    request.onsuccess = () => {
      request.result.onclose = () => (database = undefined); // the user has cleared the site's data
      resolve(request.result);
    };
  });
}

/**
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest} ask
 * @returns {Promise<any>} the request's result, once it is committed
 */
async function transact(mode, ask) {
  const transaction = (await (database ??= open())).transaction(STORE, mode);
  const request = ask(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/**
 * @param {string} id
 * @returns {Promise<ArrayBuffer | null>} null if there is nothing readable
 */
export async function loadBytes(id) {
  const bytes = await transact("readonly", (store) => store.get(id)).catch(() => null);
  return bytes instanceof ArrayBuffer ? bytes : null;
}

/** @param {Picture[]} pictures */
async function write(pictures) {
  /** @type {IDBValidKey[]} */
  const stored = await transact("readonly", (store) => store.getAllKeys());
  for (const key of stored)
    if (!pictures.some(({ id }) => id === key)) await transact("readwrite", (store) => store.delete(key));
  const missing = [];
  for (const picture of pictures) {
    const bytes = await picture.bytes;
    if (bytes && !stored.includes(picture.id)) missing.push({ id: picture.id, bytes });
  }
  // Each by itself, so that one over the quota does not cost the others. The smallest go first, since Chromium may go on
  // counting what it has refused.
  missing.sort((a, b) => a.bytes.byteLength - b.bytes.byteLength);
  for (const { id, bytes } of missing) await transact("readwrite", (store) => store.put(bytes, id));
}

/**
 * Stores these, and deletes all others. Calls take effect in their order.
 * @param {Picture[]} pictures
 * @returns {Promise<boolean>} whether all were stored
 */
export function storePictures(pictures) {
  lastWrite = lastWrite
    .then(() => write(pictures))
    .then(
      () => true,
      () => !pictures.length,
    );
  return lastWrite;
}
