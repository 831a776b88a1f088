CREATE TABLE `retention_progress` (
	`project_seq` integer PRIMARY KEY NOT NULL,
	`turn_at` text NOT NULL,
	`production_usage_at` text NOT NULL,
	`eval_usage_at` text NOT NULL
);
--> statement-breakpoint
DROP INDEX `run_logs_erased`;--> statement-breakpoint
CREATE INDEX `run_logs_run` ON `run_logs` (`run_id`,`erased`);--> statement-breakpoint
ALTER TABLE `runs` ADD `deleted` integer;--> statement-breakpoint
CREATE INDEX `runs_with_content` ON `runs` (`workspace_id`,`project_id`,`created_at`) WHERE content != 'erased';--> statement-breakpoint
CREATE INDEX `runs_age` ON `runs` (`workspace_id`,`project_id`,`created_at`) WHERE deleted is null;--> statement-breakpoint
CREATE INDEX `runs_deleted` ON `runs` (`workspace_id`,`series`) WHERE deleted is not null;--> statement-breakpoint
ALTER TABLE `projects` ADD `retention_days` integer;--> statement-breakpoint
CREATE INDEX `projects_retention` ON `projects` (`retention_days`) WHERE retention_days is not null;--> statement-breakpoint
CREATE INDEX `unmet_subjects_age` ON `unmet_subjects` (`suite_id`,`changed_at`);