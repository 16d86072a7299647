import { bindActions } from "./actions.js";
import { bindChat } from "./chat.js";
import { bindKeys } from "./keys.js";
import { goLive } from "./live.js";

bindActions();
bindChat();
bindKeys();
goLive();
