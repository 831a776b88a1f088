CREATE TABLE `approvals` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`request` text NOT NULL,
	`decision` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `approvals_id` ON `approvals` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `approvals_list` ON `approvals` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `approvals_status` ON `approvals` (`workspace_id`,`status`);--> statement-breakpoint
CREATE INDEX `approvals_project` ON `approvals` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `approvals_template` ON `approvals` (`workspace_id`,`template_id`);--> statement-breakpoint
CREATE TABLE `criteria` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`name` text NOT NULL,
	`judge_prompt` text NOT NULL,
	`judge_model` text NOT NULL,
	`population` text,
	`revision` integer NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `criteria_id` ON `criteria` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `criteria_list` ON `criteria` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `criteria_project` ON `criteria` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `criteria_name` ON `criteria` (`workspace_id`,`project_id`,`name`);--> statement-breakpoint
CREATE TABLE `labels` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`criterion_seq` integer NOT NULL,
	`log_seq` integer NOT NULL,
	`verdict` text NOT NULL,
	`critique_ref` text,
	`actor` text NOT NULL,
	`created_at` text NOT NULL,
	`current` integer NOT NULL
);
--> statement-breakpoint
CREATE INDEX `labels_current` ON `labels` (`criterion_seq`,`current`);--> statement-breakpoint
CREATE INDEX `labels_log` ON `labels` (`log_seq`,`criterion_seq`,`current`);--> statement-breakpoint
CREATE TABLE `datasets` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`name` text NOT NULL,
	`tag` text,
	`region` text NOT NULL,
	`case_count` integer NOT NULL,
	`fields` text NOT NULL,
	`digest` text NOT NULL,
	`storage_id` text NOT NULL,
	`block_sizes` text NOT NULL,
	`id_prefix` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `datasets_id` ON `datasets` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `datasets_list` ON `datasets` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `datasets_project` ON `datasets` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE TABLE `loose_folders` (
	`storage_id` text PRIMARY KEY NOT NULL,
	`workspace_id` text NOT NULL,
	`region` text NOT NULL,
	`erased_dataset_id` text,
	`sweep_at` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `loose_folders_dataset` ON `loose_folders` (`workspace_id`,`erased_dataset_id`);--> statement-breakpoint
CREATE INDEX `loose_folders_sweep` ON `loose_folders` (`sweep_at`);--> statement-breakpoint
CREATE TABLE `logs` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`tag` text,
	`model` text,
	`conversation_id` text,
	`prompt_key` integer NOT NULL,
	`conversation_key` integer NOT NULL,
	`input_tokens` integer,
	`output_tokens` integer,
	`region` text NOT NULL,
	`content_ref` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `logs_id` ON `logs` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `logs_list` ON `logs` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `logs_tag` ON `logs` (`workspace_id`,`tag`);--> statement-breakpoint
CREATE INDEX `logs_model` ON `logs` (`workspace_id`,`model`);--> statement-breakpoint
CREATE INDEX `logs_project` ON `logs` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `logs_project_tag` ON `logs` (`workspace_id`,`project_id`,`tag`);--> statement-breakpoint
CREATE INDEX `logs_project_model` ON `logs` (`workspace_id`,`project_id`,`model`);--> statement-breakpoint
CREATE INDEX `logs_conversation` ON `logs` (`workspace_id`,`conversation_id`) WHERE conversation_id is not null;--> statement-breakpoint
CREATE TABLE `pending_packs` (
	`prefix` text PRIMARY KEY NOT NULL,
	`workspace_id` text NOT NULL,
	`region` text NOT NULL,
	`started_at` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `models` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`updated_at` text NOT NULL,
	`provider` text NOT NULL,
	`upstream_model` text NOT NULL,
	`base_url` text,
	`region` text NOT NULL,
	`price` text,
	`params` text NOT NULL,
	`timeout_seconds` real NOT NULL,
	`encrypted_key` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `models_id` ON `models` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `models_list` ON `models` (`workspace_id`);--> statement-breakpoint
CREATE TABLE `routing_policies` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`models` text NOT NULL,
	`strategy` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `routing_policies_id` ON `routing_policies` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `routing_policies_list` ON `routing_policies` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `routing_policies_project` ON `routing_policies` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE TABLE `outbox` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`event_id` text NOT NULL,
	`at` text NOT NULL,
	`actor` text NOT NULL,
	`type` text NOT NULL,
	`subject` text NOT NULL,
	`data` text NOT NULL,
	`guard_held` integer NOT NULL
);
--> statement-breakpoint
CREATE INDEX `outbox_workspace` ON `outbox` (`workspace_id`);--> statement-breakpoint
CREATE TABLE `run_logs` (
	`log_seq` integer NOT NULL,
	`run_id` text NOT NULL,
	`sample_index` integer NOT NULL,
	`erased` integer NOT NULL,
	PRIMARY KEY(`log_seq`, `run_id`)
);
--> statement-breakpoint
CREATE INDEX `run_logs_erased` ON `run_logs` (`run_id`) WHERE erased = 1;--> statement-breakpoint
CREATE TABLE `runs` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`purpose` text NOT NULL,
	`status` text NOT NULL,
	`dataset_id` text,
	`criterion_id` text,
	`suite_id` text,
	`series` text NOT NULL,
	`idempotency_key` text,
	`request_digest` text,
	`resumes` integer NOT NULL,
	`max_cost_usd` real,
	`error` text,
	`progress` text NOT NULL,
	`finished_at` text,
	`content` text NOT NULL,
	`sweep_at` text,
	`seal` text NOT NULL,
	`blocks` text NOT NULL,
	`frozen` text NOT NULL,
	`results` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `runs_id` ON `runs` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `runs_list` ON `runs` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `runs_purpose` ON `runs` (`workspace_id`,`purpose`);--> statement-breakpoint
CREATE INDEX `runs_project` ON `runs` (`workspace_id`,`project_id`,`purpose`);--> statement-breakpoint
CREATE INDEX `runs_dataset` ON `runs` (`workspace_id`,`dataset_id`);--> statement-breakpoint
CREATE INDEX `runs_criterion` ON `runs` (`workspace_id`,`criterion_id`,`purpose`);--> statement-breakpoint
CREATE INDEX `runs_suite` ON `runs` (`workspace_id`,`suite_id`);--> statement-breakpoint
CREATE INDEX `runs_of_suites` ON `runs` (`workspace_id`) WHERE suite_id is not null;--> statement-breakpoint
CREATE INDEX `runs_of_suites_project` ON `runs` (`workspace_id`,`project_id`) WHERE suite_id is not null;--> statement-breakpoint
CREATE UNIQUE INDEX `runs_idempotency` ON `runs` (`workspace_id`,`idempotency_key`);--> statement-breakpoint
CREATE INDEX `runs_status` ON `runs` (`status`,`workspace_id`);--> statement-breakpoint
CREATE INDEX `runs_sweep` ON `runs` (`sweep_at`) WHERE sweep_at is not null;--> statement-breakpoint
CREATE TABLE `reports` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`suite_id` text NOT NULL,
	`run_id` text NOT NULL,
	`seal` text NOT NULL,
	`report` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `reports_id` ON `reports` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `reports_list` ON `reports` (`workspace_id`);--> statement-breakpoint
CREATE UNIQUE INDEX `reports_run` ON `reports` (`workspace_id`,`run_id`);--> statement-breakpoint
CREATE INDEX `reports_project` ON `reports` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `reports_suite` ON `reports` (`workspace_id`,`suite_id`);--> statement-breakpoint
CREATE TABLE `suites` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`name` text NOT NULL,
	`template_id` text,
	`dataset_id` text NOT NULL,
	`dataset_digest` text NOT NULL,
	`metrics` text NOT NULL,
	`models` text NOT NULL,
	`promote_if` text NOT NULL,
	`assertions` text NOT NULL,
	`judge_model` text,
	`routing_policy_id` text,
	`max_output_tokens` integer NOT NULL,
	`revision` integer NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `suites_id` ON `suites` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `suites_list` ON `suites` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `suites_project` ON `suites` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `suites_template` ON `suites` (`workspace_id`,`template_id`);--> statement-breakpoint
CREATE TABLE `template_versions` (
	`workspace_id` text NOT NULL,
	`template_id` text NOT NULL,
	`version` integer NOT NULL,
	`created_at` text NOT NULL,
	`actor` text NOT NULL,
	`digest` text NOT NULL,
	`event_id` text NOT NULL,
	`messages` text NOT NULL,
	PRIMARY KEY(`workspace_id`, `template_id`, `version`)
);
--> statement-breakpoint
CREATE TABLE `templates` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`name` text NOT NULL,
	`version` integer NOT NULL,
	`published_version` integer
);
--> statement-breakpoint
CREATE UNIQUE INDEX `templates_id` ON `templates` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `templates_list` ON `templates` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `templates_project` ON `templates` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE TABLE `keys` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`secret_hash` text NOT NULL,
	`actor` text NOT NULL,
	`scopes` text NOT NULL,
	`issued_by` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `keys_secret_hash_unique` ON `keys` (`secret_hash`);--> statement-breakpoint
CREATE UNIQUE INDEX `keys_id` ON `keys` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `keys_list` ON `keys` (`workspace_id`);--> statement-breakpoint
CREATE TABLE `projects` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`name` text NOT NULL,
	`region` text NOT NULL,
	`evals_required` integer NOT NULL,
	`dual_control` integer NOT NULL,
	`redact_pii` integer NOT NULL,
	`pii_terms` text NOT NULL,
	`judge_model` text,
	`routing_policy_id` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `projects_id` ON `projects` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `projects_list` ON `projects` (`workspace_id`);--> statement-breakpoint
CREATE TABLE `workspaces` (
	`id` text PRIMARY KEY NOT NULL,
	`name` text NOT NULL,
	`request_logging` integer NOT NULL,
	`created_at` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `usage` (
	`id` text PRIMARY KEY NOT NULL,
	`workspace_id` text NOT NULL,
	`project_id` text NOT NULL,
	`at` text NOT NULL,
	`eval_run_id` text,
	`model` text NOT NULL,
	`calls` integer NOT NULL,
	`input_tokens` integer NOT NULL,
	`output_tokens` integer NOT NULL,
	`cost_usd` real
);
--> statement-breakpoint
CREATE INDEX `usage_of_production` ON `usage` (`workspace_id`,`at`) WHERE eval_run_id is null;--> statement-breakpoint
CREATE INDEX `usage_of_evals` ON `usage` (`workspace_id`,`at`) WHERE eval_run_id is not null;--> statement-breakpoint
CREATE TABLE `usage_totals` (
	`workspace_id` text NOT NULL,
	`period_ms` integer NOT NULL,
	`starts_at` integer NOT NULL,
	`project_id` text NOT NULL,
	`model` text NOT NULL,
	`calls` integer NOT NULL,
	`input_tokens` integer NOT NULL,
	`output_tokens` integer NOT NULL,
	`unpriced_calls` integer NOT NULL,
	`priced_cost_usd` real NOT NULL,
	PRIMARY KEY(`workspace_id`, `period_ms`, `starts_at`, `project_id`, `model`)
);
