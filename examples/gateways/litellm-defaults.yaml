# LiteLLM as it comes, in front of the fake hosts on port 8787. Most of these routes lose something.
model_list:
  - model_name: anthropic
    litellm_params: &anthropic
      model: anthropic/claude-sonnet-4-6
      api_base: http://127.0.0.1:8787
      api_key: dummy-one
  - model_name: bedrock
    litellm_params: &bedrock
      model: bedrock/global.anthropic.claude-sonnet-4-6
      aws_bedrock_runtime_endpoint: http://127.0.0.1:8787
      aws_access_key_id: dummy
      aws_secret_access_key: dummy
      aws_region_name: us-east-1
  - model_name: gpt
    litellm_params: {model: openai/gpt-5.6, api_base: "http://127.0.0.1:8787/v1", api_key: dummy}
  - model_name: compatible
    litellm_params:
      model: openai/claude-sonnet-4-6
      api_base: http://127.0.0.1:8787/v1
      api_key: dummy

  - {model_name: two-keys, litellm_params: *anthropic}
  - {model_name: two-keys, litellm_params: {<<: *anthropic, api_key: dummy-two}}

  - {model_name: two-regions, litellm_params: *bedrock}
  - {model_name: two-regions, litellm_params: {<<: *bedrock, aws_region_name: us-west-2}}

general_settings:
  master_key: sk-dummy-0123456789abcdef0123456789
