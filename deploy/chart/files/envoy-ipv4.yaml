node:
  id: davit-envoy
  cluster: davit-envoy
static_resources:
  listeners:
    - name: sandboxes
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8092
          ipv4_compat: false
      per_connection_buffer_limit_bytes: 262144
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: sandboxes
                use_remote_address: true
                xff_num_trusted_hops: 0
                http_protocol_options:
                  ignore_http_11_upgrade:
                    - prefix: TLS/
                    - exact: h2c
                stream_idle_timeout: 0s
                request_headers_timeout: 30s
                max_request_headers_kb: 96
                upgrade_configs:
                  - upgrade_type: websocket
                route_config:
                  virtual_hosts:
                    - name: sandboxes
                      domains:
                        - "*"
                      routes:
                        - match:
                            prefix: /sandboxes/
                            headers:
                              - name: x-davit-tls
                                present_match: true
                          route:
                            cluster: sandboxes-tls
                            timeout: 0s
                          typed_per_filter_config:
                            envoy.filters.http.lua:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.LuaPerRoute
                        - match:
                            prefix: /sandboxes/
                          route:
                            cluster: sandboxes
                            timeout: 0s
                          typed_per_filter_config:
                            envoy.filters.http.lua:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.LuaPerRoute
                        - match:
                            prefix: /
                            headers:
                              - name: x-davit-tls
                                present_match: true
                          route:
                            cluster: sandboxes-tls
                            timeout: 0s
                        - match:
                            prefix: /
                          route:
                            cluster: sandboxes
                            timeout: 0s
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc:
                          cluster_name: davit
                      failure_mode_allow: false
                      message_timeout: 10s
                      max_message_timeout: 60s
                      processing_mode:
                        request_header_mode: SEND
                        response_header_mode: SKIP
                      mutation_rules:
                        allow_envoy: true
                        allow_all_routing: true
                        disallow_is_error: true
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_request(request)
                            local prefix = request:headers():get("x-davit-prefix")
                            if not prefix then return end
                            request:headers():remove("x-davit-prefix")
                            request:streamInfo():dynamicMetadata():set("davit", "prefix", prefix)
                          end

                          local function confined(cookie, prefix)
                            local kept, path = {}, "/"
                            for part in (cookie .. ";"):gmatch("([^;]*);") do
                              local name = #kept > 0 and (part:lower() .. "="):match("^%s*(%a+)%s*=")
                              if name == "path" then
                                path = part:match("^[^=]*=%s*(/.*)") or path
                              elseif name ~= "domain" then
                                table.insert(kept, part)
                              end
                            end
                            path = path:match("^.*%S")
                            if (path .. "/"):sub(1, #prefix + 1) ~= prefix .. "/" then path = prefix .. path end
                            return table.concat(kept, ";") .. "; Path=" .. path
                          end

                          function envoy_on_response(response)
                            local own = response:streamInfo():dynamicMetadata():get("davit")
                            if not own then return end
                            local headers, cookies = response:headers(), {}
                            for name, value in pairs(headers) do
                              if name == "set-cookie" then table.insert(cookies, value) end
                            end
                            for _, name in ipairs({"set-cookie", "service-worker-allowed", "clear-site-data"}) do headers:remove(name) end
                            headers:add("content-security-policy", "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads")
                            for _, cookie in ipairs(cookies) do headers:add("set-cookie", confined(cookie, own.prefix)) end
                          end
                    disabled: true
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true
                local_reply_config:
                  mappers:
                    - filter:
                        response_flag_filter:
                          flags:
                            - UF
                      status_code: 502
                      body_format_override:
                        content_type: application/json
                        text_format_source:
                          inline_string: '{"code":502,"message":"The sandbox is running but port is not open","error":"The sandbox is running but port is not open"}'
                access_log_options:
                  access_log_flush_interval: 1s
                access_log:
                  - filter:
                      log_type_filter:
                        types:
                          - DownstreamPeriodic
                    name: envoy.access_loggers.http_grpc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                      common_config:
                        log_name: open-requests
                        transport_api_version: V3
                        buffer_flush_interval: 0.25s
                        grpc_service:
                          envoy_grpc:
                            cluster_name: davit
                      additional_request_headers_to_log:
                        - x-davit-sandbox
  clusters:
    - name: davit
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      dns_refresh_rate: 1s
      connect_timeout: 2s
      circuit_breakers:
        thresholds:
          - max_connections: 1000000
            max_pending_requests: 1000000
            max_requests: 1000000
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      load_assignment:
        cluster_name: davit
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address:
                      address: davit-ext-proc.NAMESPACE.svc
                      port_value: 9002
    - name: sandboxes
      type: ORIGINAL_DST
      lb_policy: CLUSTER_PROVIDED
      original_dst_lb_config:
        use_http_header: true
      connect_timeout: 5s
      upstream_connection_options:
        tcp_keepalive:
          keepalive_time: 20
          keepalive_interval: 5
          keepalive_probes: 4
      per_connection_buffer_limit_bytes: 262144
      circuit_breakers:
        thresholds:
          - max_connections: 1000000
            max_pending_requests: 1000000
            max_requests: 1000000
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options:
            idle_timeout: 4s
          explicit_http_config:
            http_protocol_options: {}
    - name: sandboxes-tls
      type: ORIGINAL_DST
      lb_policy: CLUSTER_PROVIDED
      original_dst_lb_config:
        use_http_header: true
      connect_timeout: 5s
      upstream_connection_options:
        tcp_keepalive:
          keepalive_time: 20
          keepalive_interval: 5
          keepalive_probes: 4
      per_connection_buffer_limit_bytes: 262144
      circuit_breakers:
        thresholds:
          - max_connections: 1000000
            max_pending_requests: 1000000
            max_requests: 1000000
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options:
            idle_timeout: 4s
          explicit_http_config:
            http_protocol_options: {}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
