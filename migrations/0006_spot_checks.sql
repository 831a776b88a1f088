CREATE TABLE `label_deals` (
	`criterion_seq` integer NOT NULL,
	`log_seq` integer NOT NULL,
	`actor` text NOT NULL,
	`until` text NOT NULL,
	PRIMARY KEY(`criterion_seq`, `log_seq`)
);
--> statement-breakpoint
CREATE INDEX `label_deals_age` ON `label_deals` (`until`);--> statement-breakpoint
CREATE TABLE `spot_checks` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`id` text NOT NULL,
	`created_at` text NOT NULL,
	`run_id` text NOT NULL,
	`suite_id` text,
	`seal` text NOT NULL,
	`draw` text NOT NULL,
	`outcome` text,
	`samples` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `spot_checks_id` ON `spot_checks` (`workspace_id`,`id`);--> statement-breakpoint
CREATE INDEX `spot_checks_list` ON `spot_checks` (`workspace_id`);--> statement-breakpoint
CREATE INDEX `spot_checks_run` ON `spot_checks` (`workspace_id`,`run_id`);--> statement-breakpoint
CREATE INDEX `spot_checks_suite` ON `spot_checks` (`workspace_id`,`suite_id`);--> statement-breakpoint
CREATE TABLE `spot_items` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`spot_check_id` text NOT NULL,
	`id` text NOT NULL,
	`places` text NOT NULL,
	`bytes` integer NOT NULL,
	`verdict` text,
	`actor` text,
	`critique_ref` text,
	`dealt_to` text,
	`dealt_until` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `spot_items_id` ON `spot_items` (`spot_check_id`,`id`);--> statement-breakpoint
CREATE INDEX `spot_items_verdict` ON `spot_items` (`spot_check_id`,`verdict`);--> statement-breakpoint
DROP INDEX `reports_run`;--> statement-breakpoint
ALTER TABLE `reports` ADD `spot_checks` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
CREATE UNIQUE INDEX `reports_once` ON `reports` (`spot_checks`,`workspace_id`,`run_id`);--> statement-breakpoint
CREATE INDEX `reports_run` ON `reports` (`workspace_id`,`run_id`);--> statement-breakpoint
ALTER TABLE `runs` ADD `spot_checks` text;--> statement-breakpoint
ALTER TABLE `runs` ADD `copied_from` text;--> statement-breakpoint
CREATE INDEX `runs_copies` ON `runs` (`copied_from`) WHERE copied_from is not null;--> statement-breakpoint
ALTER TABLE `tries` ADD `spot_check_unmet` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `projects` ADD `spot_check_required` integer DEFAULT false NOT NULL;