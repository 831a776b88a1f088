ALTER TABLE `runs` ADD `name` text;--> statement-breakpoint
CREATE INDEX `runs_name` ON `runs` (`workspace_id`,`name`,`purpose`);--> statement-breakpoint
UPDATE `runs` SET `name` = `frozen` ->> 'name';
