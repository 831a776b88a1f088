CREATE TABLE `tries` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`workspace_id` text NOT NULL,
	`plan_digest` text NOT NULL,
	`finished_at` text NOT NULL,
	`missed` integer NOT NULL,
	`shares` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `tries_plan` ON `tries` (`workspace_id`,`plan_digest`);--> statement-breakpoint
CREATE INDEX `tries_age` ON `tries` (`finished_at`);--> statement-breakpoint
ALTER TABLE `datasets` ADD `templated` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `suites` ADD `templated` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `criteria` ADD `templated` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `runs` ADD `took_every_case` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `runs` ADD `judge_replaced_by` text;--> statement-breakpoint
ALTER TABLE `projects` ADD `pii_terms_revision` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
UPDATE `runs` SET `took_every_case` = true WHERE EXISTS (
	SELECT 1 FROM `datasets`
	WHERE `datasets`.`workspace_id` = `runs`.`workspace_id` AND `datasets`.`id` = `runs`.`dataset_id`
		AND `datasets`.`digest` = `runs`.`frozen` ->> 'dataset_digest' AND `datasets`.`case_count` = `runs`.`frozen` ->> 'sample_count'
);
