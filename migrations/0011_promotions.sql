DROP INDEX `approvals_template`;--> statement-breakpoint
ALTER TABLE `approvals` ADD `kind` text DEFAULT 'template' NOT NULL;--> statement-breakpoint
CREATE INDEX `approvals_kind` ON `approvals` (`workspace_id`,`kind`);--> statement-breakpoint
CREATE INDEX `approvals_template` ON `approvals` (`workspace_id`,`template_id`,`kind`);--> statement-breakpoint
ALTER TABLE `models` ADD `staged` text;--> statement-breakpoint
ALTER TABLE `models` ADD `staged_key` text;--> statement-breakpoint
ALTER TABLE `models` ADD `revision` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `routing_policies` ADD `created_by` text;--> statement-breakpoint
ALTER TABLE `templates` ADD `clearance` text;--> statement-breakpoint
ALTER TABLE `templates` ADD `overridden_at` text;--> statement-breakpoint
CREATE INDEX `templates_overridden` ON `templates` (`overridden_at`) WHERE overridden_at is not null;