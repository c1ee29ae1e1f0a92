"""All access to language-model services. Only `client` and `retry_policy` import openai."""
