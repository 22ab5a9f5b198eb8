"""One profile a provider, for the scripted model: what that provider refuses, and how its answers differ.

    with ScriptedModel(profile=PROFILES["groq"](window=8000)) as model: ...

The fields and values are those of the providers' SDKs, and the rules those of pydantic-ai's profiles.
"""

from support.profiles.anthropic import Anthropic
from support.profiles.chat import Cerebras, DeepSeek, Gemini, Groq, LlamaCpp, Mistral, Ollama, OpenRouter, Vllm
from support.profiles.openai import OpenAi

PROFILES = {
    "openai": OpenAi,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "deepseek": DeepSeek,
    "groq": Groq,
    "cerebras": Cerebras,
    "mistral": Mistral,
    "openrouter": OpenRouter,
    "ollama": Ollama,
    "llama-cpp": LlamaCpp,
    "vllm": Vllm,
}
