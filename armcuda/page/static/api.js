// Requests to the server. Addresses are relative, so each carries the secret in the page's own.

export const STOPPED = "armcuda view has stopped. Start it again, and open its new address.";
const NEWLINE = 10;

async function send(method, path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const options = { method, headers, signal, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch((error) => {
    throw signal?.aborted ? error : new Error(STOPPED);
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const ask = async (method, path, body) => (await send(method, path, body)).json();

/**
 * Runs work that may take long, and that the server drops when `signal` aborts.
 * The reply is lines of JSON: numbers for progress, then an object. RGBA pixels may follow it.
 */
export async function work(path, body, signal, onProgress = () => {}) {
  const reader = (await send("POST", path, body, signal)).body.getReader();
  const read = async () => {
    const { value } = await reader.read().catch((error) => {
      if (signal?.aborted) throw error;
      return {};
    });
    if (!value) throw new Error(STOPPED);
    return value;
  };
  let rest = new Uint8Array();
  const readLine = async () => {
    const decoder = new TextDecoder();
    let line = "";
    for (; !rest.includes(NEWLINE); rest = await read()) line += decoder.decode(rest);
    const end = rest.indexOf(NEWLINE);
    line += decoder.decode(rest.subarray(0, end));
    rest = rest.subarray(end + 1);
    return JSON.parse(line);
  };

  let reply;
  while (typeof (reply = await readLine()) === "number") onProgress(reply);
  if (reply.error) throw new Error(reply.error);
  if (!reply.pixels) return reply;
  const image = new ImageData(...reply.pixels);
  for (let filled = 0; ; rest = await read()) {
    image.data.set(rest, filled);
    filled += rest.length;
    if (filled === image.data.length) return image;
  }
}

/** `fetch` cannot report an upload's progress. */
export function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `files?${new URLSearchParams({ name: file.name })}`);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error(`${file.name}: it could not be copied`));
    request.onload = () =>
      request.status === 200
        ? resolve(JSON.parse(request.responseText))
        : reject(new Error(request.responseText));
    request.send(file);
  });
}
