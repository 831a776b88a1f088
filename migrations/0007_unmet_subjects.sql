CREATE TABLE `unmet_subjects` (
	`workspace_id` text NOT NULL,
	`run_id` text NOT NULL,
	`suite_id` text,
	`digest` text NOT NULL,
	`changed_at` text NOT NULL,
	PRIMARY KEY(`run_id`, `digest`)
);
--> statement-breakpoint
CREATE INDEX `unmet_subjects_digest` ON `unmet_subjects` (`workspace_id`,`digest`);--> statement-breakpoint
ALTER TABLE `tries` DROP COLUMN `spot_check_unmet`;