CREATE TABLE `monitor_alerts` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`monitor_seq` integer NOT NULL,
	`id` text NOT NULL,
	`body` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `monitor_alerts_monitor` ON `monitor_alerts` (`monitor_seq`);--> statement-breakpoint
CREATE TABLE `monitor_periods` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`monitor_seq` integer NOT NULL,
	`period` integer NOT NULL,
	`since` text NOT NULL,
	`run_id` text,
	`sample_count` integer NOT NULL,
	`decision` text NOT NULL,
	`reason` text NOT NULL,
	`state` text,
	`checks` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `monitor_periods_number` ON `monitor_periods` (`monitor_seq`,`period`);--> statement-breakpoint
CREATE INDEX `monitor_periods_list` ON `monitor_periods` (`workspace_id`,`monitor_seq`);--> statement-breakpoint
CREATE TABLE `monitors` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`project_id` text NOT NULL,
	`region` text NOT NULL,
	`name` text NOT NULL,
	`every` text NOT NULL,
	`request` text NOT NULL,
	`systems_ref` text,
	`created_by` text NOT NULL,
	`revision` integer NOT NULL,
	`version` integer NOT NULL,
	`status` text NOT NULL,
	`open_period` text NOT NULL,
	`running` text,
	`due_at` text NOT NULL,
	`wake_at` text NOT NULL,
	`failed_wakes` integer DEFAULT 0 NOT NULL,
	`webhook` text,
	`deliver_at` text,
	`failed_deliveries` integer DEFAULT 0 NOT NULL,
	`delivery_error` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `monitors_id` ON `monitors` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `monitors_list` ON `monitors` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `monitors_project` ON `monitors` (`workspace_id`,`project_id`);--> statement-breakpoint
CREATE INDEX `monitors_wake` ON `monitors` (`wake_at`);--> statement-breakpoint
CREATE INDEX `monitors_deliver` ON `monitors` (`deliver_at`) WHERE deliver_at is not null;