ALTER TABLE `logs` ADD `received_at` text;--> statement-breakpoint
CREATE INDEX `logs_time` ON `logs` (`workspace_id`,`created_at`);--> statement-breakpoint
CREATE INDEX `logs_project_time` ON `logs` (`workspace_id`,`project_id`,`created_at`);