CREATE TABLE `items` (
  `id` int(11) NOT NULL,
  `name` varchar(9) DEFAULT NULL,
  `body` longtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `items` VALUES
(1,'one',NULL),
(2,'two',NULL),
(3,'three',NULL);
CREATE TABLE `lockstep_pipelines` (
  `pipeline` varchar(63) NOT NULL,
  `format` bigint(20) NOT NULL,
  `source` longtext NOT NULL,
  `loaded` bigint(20) NOT NULL,
  `csn` bigint(20) NOT NULL,
  `trail_file` bigint(20) NOT NULL,
  `trail_rba` bigint(20) NOT NULL,
  PRIMARY KEY (`pipeline`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `lockstep_pipelines` VALUES
('import_cuts_f2780087a27940ef',1,'postgres/7726275413744228425/16385',0,0,0,0),
('lockstep_8dbac1fb7be8',1,'postgres/7726275413744228425/16385',1,31093552,0,559);
CREATE TABLE `lockstep_steps` (
  `pipeline` varchar(63) NOT NULL,
  `step` varchar(32) NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `lockstep_steps` VALUES
('lockstep_8dbac1fb7be8','placed 0'),
('lockstep_8dbac1fb7be8','after 0');
CREATE TABLE `lockstep_tables` (
  `table_schema` varchar(255) NOT NULL,
  `table_name` varchar(255) NOT NULL,
  `pipeline` varchar(63) NOT NULL,
  `number` bigint(20) NOT NULL,
  `created` bigint(20) NOT NULL,
  `retired` bigint(20) NOT NULL DEFAULT 0,
  `revised` bigint(20) NOT NULL DEFAULT 0,
  `cut` bigint(20) DEFAULT NULL,
  `rows_loaded` bigint(20) DEFAULT NULL,
  `edition` bigint(20) NOT NULL DEFAULT 0,
  `settled` bigint(20) NOT NULL DEFAULT 0,
  `adopted` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`table_schema`,`table_name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `lockstep_tables` VALUES
('','stock','import_cuts_f2780087a27940ef',0,0,0,0,31115328,1,1907613544,31115328,0);
CREATE TABLE `stock` (
  `n` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `stock` VALUES
(1);
CREATE TABLE `visits` (
  `n` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `visits` VALUES
(1);
