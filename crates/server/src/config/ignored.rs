//! The keys of RabbitMQ 4.2 and its bundled plugins that mean nothing here. `keys.rs` is looked at first.
//!
//! A key belongs in `IGNORED` only if going without it lets nobody in whom RabbitMQ would keep out.

use super::pattern;
use super::value::Objection;

/// These keys stop a start, whatever their value.
const REFUSED: &[(&str, &str)] =
    &[("Leveret has no trust store, and would admit every certificate of its cacertfile", "trust_store.**")];

/// A reason, and the patterns of the keys that it applies to.
const IGNORED: &[(&str, &str)] = &[
    (
        "it tunes RabbitMQ's Erlang runtime or storage",
        "erlang.** sysmon_handler.** raft.** metadata_store.** socket_writer.** credentials_obfuscation.**
         classic_queue.** quorum_queue.** num_acceptors.tcp|ssl hipe_compile default_worker_pool_size delegate_count
         background_gc_enabled|background_gc_target_interval|memory_monitor_interval|vm_memory_calculation_strategy
         vm_memory_high_watermark_paging_ratio|message_store_shutdown_timeout|queue_index_embed_msgs_below
         mnesia_table_loading_retry_timeout|mnesia_table_loading_retry_limit|vhost_restart_strategy
         ranch_connection_max|prevent_startup_if_node_was_reset|initial_frame_max
         tcp_listen_options tcp_listen_options.linger.on|timeout
         tcp_listen_options.buffer|delay_send|dontroute|exit_on_close|fd|port|priority|tos|send_timeout
         tcp_listen_options.send_timeout_close|high_msgq_watermark|high_watermark|low_msgq_watermark|low_watermark
         management.delegate_count|db_cache_multiplier",
    ),
    (
        "it is for a cluster of RabbitMQ nodes",
        "cluster_formation.** cluster_partition_handling.** cluster_tags.* node_tags.* distribution.** aws.**
         cluster_keepalive_interval|net_ticktime|queue_master_locator|queue_leader_locator
         mirroring_sync_batch_size|mirroring_sync_max_throughput
         management.restrictions.quorum_queue_replica_operations.disabled",
    ),
    (
        "Leveret does not have that protocol or plugin",
        "mqtt|web_mqtt|stomp|web_stomp|stream|shovel|federation|tracing|event_exchange.**
         session_max_per_connection|link_max_per_session exchange_types.** message_interceptors.**",
    ),
    (
        "only the broker's own users log in",
        "auth_ldap|auth_http|auth_oauth2|auth_cache.**
         management.oauth_disable_basic_auth|oauth_provider_url|oauth_client_id
         management.oauth_client_secret|oauth_response_type|oauth_metadata_url|oauth_scopes|oauth_initiated_logon_type
         management.oauth_authorization_endpoint_params|oauth_token_endpoint_params|oauth_resource_servers.**",
    ),
    (
        "Leveret's TLS has no such setting",
        "ssl_options ssl_allow_poodle_attack ssl_options.key.* ssl_options.crl_sources.*.timeout
         ssl_options.cert|client_renegotiation|dh|dhfile|honor_ecc_order|log_level|log_alert|psk_identity
         ssl_options.secure_renegotiate|bypass_pem_cache
         management|prometheus.ssl.honor_ecc_order|secure_renegotiate|client_renegotiation
         management.listener.ssl_opts management.listener.ssl_opts.key.*
         management.listener.ssl_opts.honor_ecc_order|secure_renegotiate|client_renegotiation|cert
         management.listener.ssl_opts.dh|dhfile|log_alert|psk_identity",
    ),
    (
        "statistics are always collected, and in one way",
        "collect_statistics|collect_statistics_interval management_agent.** management.sample_retention_policies.**
         management.rates_mode|disable_stats|enable_queue_totals prometheus.filter_aggregated_queue_metrics_pattern",
    ),
    (
        "Leveret's log has no such setting",
        "log.exchange|journald|syslog|mirroring|federation|upgrade|ra.** management.http_log_dir
         log.summarize_process_state|error_logger_format_depth log.console.use_colors log.console.color_esc_seqs.*
         log.console|file.formatter.time_format|level_format|single_line|plaintext|json.**
         log.file.rotation.date|compress log.connection|channel|queue.file log.connection|channel|queue|default.rotation.*",
    ),
    (
        "Leveret has no such setting",
        "reverse_dns_lookups|motd_file product.name|version credential_validator.min_length|regexp deprecated_features.permit.*
         queue_types.*.enabled runtime_parameters.limits.* definitions.hashing|https|tls.**
         default_policies.operator.*.max_in_memory_bytes|max_in_memory_length|classic_queues.**
         management|prometheus.tcp|ssl.compress|idle_timeout|inactivity_timeout|shutdown_timeout|max_keepalive
         management|prometheus.ssl.backlog management.listener.server.* management.http.max_body_size",
    ),
];

pub fn patterns<'a>() -> impl Iterator<Item = &'a str> {
    REFUSED.iter().chain(IGNORED).flat_map(|(_, patterns)| patterns.split_whitespace())
}

pub fn objection(key: &[String]) -> Option<Objection> {
    let covers = |patterns: &str| patterns.split_whitespace().any(|it| pattern::matches(it, key));
    let reason = |table: &[(&'static str, &str)]| table.iter().find(|(_, patterns)| covers(patterns)).map(|it| it.0);
    reason(REFUSED).map(|why| Objection::Refused(why.into())).or(reason(IGNORED).map(Objection::Ignored))
}
