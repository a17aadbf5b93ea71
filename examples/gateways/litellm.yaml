# LiteLLM in front of the fake hosts on port 8787, with the settings that keep caching whole.
# In production, leave out the addresses and give real keys.
model_list:
  - model_name: claude
    litellm_params:
      model: anthropic/claude-sonnet-4-6
      api_base: http://127.0.0.1:8787
      api_key: dummy-one
  # A second account. Each has a cache of its own, so see router_settings below.
  - model_name: claude
    litellm_params:
      model: anthropic/claude-sonnet-4-6
      api_base: http://127.0.0.1:8787
      api_key: dummy-two

  - model_name: gpt
    litellm_params:
      model: openai/gpt-5.6
      api_base: http://127.0.0.1:8787/v1
      api_key: dummy

  - model_name: bedrock
    litellm_params: &bedrock
      model: bedrock/global.anthropic.claude-sonnet-4-6
      aws_bedrock_runtime_endpoint: http://127.0.0.1:8787
      aws_access_key_id: dummy
      aws_secret_access_key: dummy
      aws_region_name: us-east-1
  - model_name: bedrock
    litellm_params: {<<: *bedrock, aws_region_name: us-west-2}

  # From Messages to Bedrock, a top-level breakpoint is dropped. This marks the last message in its
  # place, though only for five minutes. Keep Chat clients off it: there the top-level breakpoint
  # arrives too, and if it asks for an hour, the request is refused.
  - model_name: bedrock-marked
    litellm_params:
      <<: *bedrock
      cache_control_injection_points:
        - {location: message, index: -1}

  # Claude at a host that speaks OpenAI's formats, for Messages and Chat clients.
  - model_name: compatible
    litellm_params:
      model: openai/claude-sonnet-4-6
      api_base: http://127.0.0.1:8787/v1
      api_key: dummy

router_settings:
  # Keep each session on one deployment. Clients name theirs in the header x-session-id.
  optional_pre_call_checks: [session_affinity]

litellm_settings:
  # Otherwise a Messages request to an openai/ deployment goes out as Responses, with no
  # breakpoints.
  use_chat_completions_url_for_anthropic_messages: true

general_settings:
  master_key: sk-dummy-0123456789abcdef0123456789
