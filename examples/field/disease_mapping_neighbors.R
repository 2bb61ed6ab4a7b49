# The neighbors of each county of disease_mapping.csv, by row number.
# From Cressie and Read (1985), as ncCR85.nb in the R package spData.
adjacent <- c(
  2, 18, 19,  # 1 Ashe
  1, 3, 18,  # 2 Alleghany
  2, 10, 18, 23, 25,  # 3 Surry
  7,  # 4 Currituck
  6, 16, 28,  # 5 Northampton
  5, 8, 28,  # 6 Hertford
  4, 8, 17,  # 7 Camden
  6, 7, 17, 20, 21,  # 8 Gates
  15, 16, 24, 31,  # 9 Warren
  3, 12, 25, 26,  # 10 Stokes
  12, 14, 26, 27, 29,  # 11 Caswell
  10, 11, 25, 26, 27,  # 12 Rockingham
  14, 15, 24, 30, 37,  # 13 Granville
  11, 13, 29, 30,  # 14 Person
  9, 13, 24,  # 15 Vance
  5, 9, 24, 28, 31, 33, 36,  # 16 Halifax
  7, 8, 20,  # 17 Pasquotank
  1, 2, 3, 19, 23, 34, 39, 41,  # 18 Wilkes
  1, 18, 22, 34,  # 19 Watauga
  8, 17, 21,  # 20 Perquimans
  8, 20,  # 21 Chowan
  19, 32, 34, 43, 46,  # 22 Avery
  3, 18, 25, 39, 40,  # 23 Yadkin
  9, 13, 15, 16, 31, 37, 54,  # 24 Franklin
  3, 10, 12, 23, 26, 40, 42,  # 25 Forsyth
  10, 11, 12, 25, 27, 42, 47,  # 26 Guilford
  11, 12, 26, 29, 47, 48,  # 27 Alamance
  5, 6, 16, 36, 44,  # 28 Bertie
  11, 14, 27, 30, 48,  # 29 Orange
  13, 14, 29, 37, 48,  # 30 Durham
  9, 16, 24, 33, 37, 49, 54,  # 31 Nash
  22, 35, 46,  # 32 Mitchell
  16, 31, 36, 49, 51,  # 33 Edgecombe
  18, 19, 22, 41, 43, 52,  # 34 Caldwell
  32, 38, 46, 53,  # 35 Yancey
  16, 28, 33, 44, 51, 57,  # 36 Martin
  13, 24, 30, 31, 48, 54, 63,  # 37 Wake
  35, 53, 55,  # 38 Madison
  18, 23, 40, 41, 50, 52, 65, 68, 69,  # 39 Iredell
  23, 25, 39, 42, 50,  # 40 Davie
  18, 34, 39, 52,  # 41 Alexander
  25, 26, 40, 47, 50, 70, 71,  # 42 Davidson
  22, 34, 46, 52, 61, 64, 65,  # 43 Burke
  28, 36, 45, 57, 87,  # 44 Washington
  44, 87,  # 45 Tyrrell
  22, 32, 35, 43, 53, 61,  # 46 McDowell
  26, 27, 42, 48, 67, 70,  # 47 Randolph
  27, 29, 30, 37, 47, 60, 63, 67,  # 48 Chatham
  31, 33, 51, 54, 59, 62,  # 49 Wilson
  39, 40, 42, 69, 70, 71,  # 50 Rowan
  33, 36, 49, 57, 59, 74, 91,  # 51 Pitt
  34, 39, 41, 43, 64, 65,  # 52 Catawba
  35, 38, 46, 55, 61, 72, 75,  # 53 Buncombe
  24, 31, 37, 49, 62, 63, 79,  # 54 Johnston
  38, 53, 58, 66, 72, 75,  # 55 Haywood
  87,  # 56 Dare
  36, 44, 51, 80, 87, 91,  # 57 Beaufort
  55, 66, 73, 78, 81,  # 58 Swain
  49, 51, 62, 74,  # 59 Greene
  48, 63, 67,  # 60 Lee
  43, 46, 53, 64, 72, 77,  # 61 Rutherford
  49, 54, 59, 74, 79, 88,  # 62 Wayne
  37, 48, 54, 60, 67, 79, 82,  # 63 Harnett
  43, 52, 61, 65, 76,  # 64 Cleveland
  39, 43, 52, 64, 68, 76,  # 65 Lincoln
  55, 58, 75, 78,  # 66 Jackson
  47, 48, 60, 63, 70, 82, 86, 89, 92,  # 67 Moore
  39, 65, 69, 76, 84,  # 68 Mecklenburg
  39, 50, 68, 71, 84,  # 69 Cabarrus
  42, 47, 50, 67, 71, 85, 89,  # 70 Montgomery
  42, 50, 69, 70, 84, 85, 89,  # 71 Stanly
  53, 55, 61, 75, 77,  # 72 Henderson
  58, 78, 81,  # 73 Graham
  51, 59, 62, 83, 88, 91,  # 74 Lenoir
  53, 55, 66, 72,  # 75 Transylvania
  64, 65, 68,  # 76 Gaston
  61, 72,  # 77 Polk
  58, 66, 73, 81, 90,  # 78 Macon
  54, 62, 63, 82, 88, 96, 97,  # 79 Sampson
  57, 91,  # 80 Pamlico
  58, 73, 78, 90,  # 81 Cherokee
  63, 67, 79, 86, 94, 96,  # 82 Cumberland
  74, 88, 91, 93, 95,  # 83 Jones
  68, 69, 71, 85,  # 84 Union
  70, 71, 84, 89,  # 85 Anson
  67, 82, 89, 92, 94,  # 86 Hoke
  44, 45, 56, 57,  # 87 Hyde
  62, 74, 79, 83, 93, 97,  # 88 Duplin
  67, 70, 71, 85, 86, 92,  # 89 Richmond
  78, 81,  # 90 Clay
  51, 57, 74, 80, 83, 95,  # 91 Craven
  67, 86, 89, 94,  # 92 Scotland
  83, 88, 95, 97,  # 93 Onslow
  82, 86, 92, 96, 98,  # 94 Robeson
  83, 91, 93,  # 95 Carteret
  79, 82, 94, 97, 98,  # 96 Bladen
  79, 88, 93, 96, 98, 99, 100,  # 97 Pender
  94, 96, 97, 100,  # 98 Columbus
  97, 100,  # 99 New Hanover
  97, 98, 99  # 100 Brunswick
)
