// Spoken instructions: the step's clip, or else an offline speech synthesis voice.

const language = document.documentElement.lang.slice(0, 2);
// Browsers load their voices asynchronously, after the first call.
window.speechSynthesis?.getVoices();

export function stopSpeech() {
  window.speechSynthesis?.cancel();
  document.querySelectorAll("audio").forEach((clip) => clip.pause());
}

export async function speakInstruction(section) {
  stopSpeech();
  const clip = section.querySelector("audio");
  const isSpoken = (clip && await playClip(clip)) || synthesizeSpeech(section.querySelector(".instruction").textContent);
  section.querySelector(".speech-unavailable").hidden = isSpoken;
}

function playClip(clip) {
  if (clip.error) clip.load();
  clip.currentTime = 0;
  // An AbortError from pause() or a NotAllowedError from the autoplay policy does not mean a bad clip.
  return clip.play().then(() => true, (error) => error.name !== "NotSupportedError");
}

function synthesizeSpeech(text) {
  const isUsable = ({ lang, localService }) => localService && lang.startsWith(language) && !/HK/i.test(lang);
  const voice = window.speechSynthesis?.getVoices().find(isUsable);
  if (!voice) return false;
  speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), { voice, lang: voice.lang, rate: 0.85 }));
  return true;
}
