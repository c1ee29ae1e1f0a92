// Microphone capture without browser processing, which would alter pauses and voice quality.

const RAW_AUDIO_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const BITS_PER_SECOND = 128000;
const CHUNK_INTERVAL_MS = 1000;
const MIN_LEVEL_DB = -70;
const MAX_LEVEL_DB = -10;

// Return the id of the message that explains stopReason this browser cannot record, or null.
export function findUnsupportedReason() {
  if (!isSecureContext) return "insecure";
  return navigator.mediaDevices && window.MediaRecorder ? null : "unsupported";
}

// Call `onLevel` with the input level, from 0 to 1, every 50 ms until `close` is called.
export async function openMicrophone(onLevel) {
  // Create it before the first await, while Safari's user activation is still valid.
  const context = new (window.AudioContext || window.webkitAudioContext)();
  const stream = await navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO_CONSTRAINTS }).catch((error) => {
    context.close();
    throw error;
  });
  const analyser = context.createAnalyser();
  const source = context.createMediaStreamSource(stream);
  const samples = new Float32Array(analyser.fftSize);
  source.connect(analyser);
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
    onLevel(Math.max(0, (10 * Math.log10(power) - MIN_LEVEL_DB) / (MAX_LEVEL_DB - MIN_LEVEL_DB)));
  }, 50);
  const wakeLock = navigator.wakeLock?.request("screen").catch(() => null);

  function close() {
    clearInterval(timer);
    source.disconnect();
    stream.getTracks().forEach((track) => track.stop());
    context.close();
    wakeLock?.then((lock) => lock?.release());
  }
  return { stream, close };
}

// Pass the audio to `onChunk` as it is recorded. `finished` resolves to the reason that it ended:
// "finished", "time" or "interrupted".
export function recordStream(stream, maxSeconds, onChunk) {
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: BITS_PER_SECOND });
  let reason = "interrupted";

  function stop(stopReason) {
    if (recorder.state === "inactive") return;
    reason = stopReason;
    recorder.stop();
  }
  // A locked screen or a call can mute the microphone, which would be measured as a long pause.
  const interrupt = () => stop("interrupted");
  const timer = setTimeout(() => stop("time"), maxSeconds * 1000);
  document.addEventListener("visibilitychange", interrupt);
  stream.getAudioTracks()[0].onmute = interrupt;

  recorder.ondataavailable = ({ data }) => data.size && onChunk(data);
  const finished = new Promise((resolve) => {
    recorder.onstop = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", interrupt);
      resolve(reason);
    };
  });
  recorder.start(CHUNK_INTERVAL_MS);
  return { finished, stop: () => stop("finished") };
}
