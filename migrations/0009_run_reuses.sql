CREATE TABLE `run_reuses` (
	`source_id` text NOT NULL,
	`run_id` text NOT NULL,
	PRIMARY KEY(`source_id`, `run_id`)
);
--> statement-breakpoint
CREATE INDEX `run_reuses_run` ON `run_reuses` (`run_id`);