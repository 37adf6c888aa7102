<Annotations MicronsPerPixel="1.000000">
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: predicted"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
				<AttributeHeader Id="2" Name="histobridge" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.8" LengthMicrons="114.8" AreaMicrons="1034.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="36.24" Y="51.34" Z="0"/>
					<Vertex X="36.02" Y="59.87" Z="0"/>
					<Vertex X="38.29" Y="65.68" Z="0"/>
					<Vertex X="44.29" Y="71.74" Z="0"/>
					<Vertex X="50.12" Y="73.98" Z="0"/>
					<Vertex X="57.88" Y="73.98" Z="0"/>
					<Vertex X="64.71" Y="70.74" Z="0"/>
					<Vertex X="68.74" Y="66.71" Z="0"/>
					<Vertex X="71.98" Y="59.88" Z="0"/>
					<Vertex X="71.98" Y="52.12" Z="0"/>
					<Vertex X="69.71" Y="46.32" Z="0"/>
					<Vertex X="64.29" Y="40.68" Z="0"/>
					<Vertex X="58.88" Y="38.02" Z="0"/>
					<Vertex X="50.12" Y="38.02" Z="0"/>
					<Vertex X="44.32" Y="40.28" Z="0"/>
					<Vertex X="39.68" Y="44.7" Z="0"/>
					<Vertex X="36.24" Y="51.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.0" LengthMicrons="114.7" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="111.24" Y="52.33" Z="0"/>
					<Vertex X="110.9" Y="58.98" Z="0"/>
					<Vertex X="112.67" Y="64.29" Z="0"/>
					<Vertex X="117.7" Y="70.32" Z="0"/>
					<Vertex X="125.11" Y="73.98" Z="0"/>
					<Vertex X="132.88" Y="73.99" Z="0"/>
					<Vertex X="139.29" Y="71.32" Z="0"/>
					<Vertex X="143.74" Y="66.72" Z="0"/>
					<Vertex X="145.72" Y="63.66" Z="0"/>
					<Vertex X="146.99" Y="59.87" Z="0"/>
					<Vertex X="147.1" Y="54.02" Z="0"/>
					<Vertex X="145.72" Y="48.35" Z="0"/>
					<Vertex X="143.32" Y="44.7" Z="0"/>
					<Vertex X="139.29" Y="40.68" Z="0"/>
					<Vertex X="133.88" Y="38.02" Z="0"/>
					<Vertex X="125.12" Y="38.01" Z="0"/>
					<Vertex X="119.29" Y="40.25" Z="0"/>
					<Vertex X="114.25" Y="45.29" Z="0"/>
					<Vertex X="111.24" Y="52.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="186.24" Y="51.34" Z="0"/>
					<Vertex X="186.01" Y="59.87" Z="0"/>
					<Vertex X="188.28" Y="65.68" Z="0"/>
					<Vertex X="194.29" Y="71.75" Z="0"/>
					<Vertex X="200.12" Y="73.99" Z="0"/>
					<Vertex X="207.88" Y="73.99" Z="0"/>
					<Vertex X="214.71" Y="70.75" Z="0"/>
					<Vertex X="218.75" Y="66.71" Z="0"/>
					<Vertex X="221.99" Y="59.88" Z="0"/>
					<Vertex X="221.99" Y="52.12" Z="0"/>
					<Vertex X="219.72" Y="46.32" Z="0"/>
					<Vertex X="214.3" Y="40.68" Z="0"/>
					<Vertex X="208.88" Y="38.02" Z="0"/>
					<Vertex X="200.12" Y="38.01" Z="0"/>
					<Vertex X="193.29" Y="41.25" Z="0"/>
					<Vertex X="189.25" Y="45.29" Z="0"/>
					<Vertex X="186.24" Y="51.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="261.23" Y="52.33" Z="0"/>
					<Vertex X="260.9" Y="58.98" Z="0"/>
					<Vertex X="262.66" Y="64.29" Z="0"/>
					<Vertex X="267.7" Y="70.33" Z="0"/>
					<Vertex X="275.11" Y="73.99" Z="0"/>
					<Vertex X="282.88" Y="73.99" Z="0"/>
					<Vertex X="289.29" Y="71.33" Z="0"/>
					<Vertex X="293.74" Y="66.73" Z="0"/>
					<Vertex X="295.73" Y="63.67" Z="0"/>
					<Vertex X="296.99" Y="59.87" Z="0"/>
					<Vertex X="296.99" Y="53.13" Z="0"/>
					<Vertex X="295.35" Y="47.73" Z="0"/>
					<Vertex X="293.32" Y="44.69" Z="0"/>
					<Vertex X="289.29" Y="40.67" Z="0"/>
					<Vertex X="282.88" Y="38.01" Z="0"/>
					<Vertex X="275.12" Y="38.01" Z="0"/>
					<Vertex X="269.29" Y="40.25" Z="0"/>
					<Vertex X="264.25" Y="45.29" Z="0"/>
					<Vertex X="261.23" Y="52.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.2" LengthMicrons="114.8" AreaMicrons="1034.2" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="336.23" Y="52.33" Z="0"/>
					<Vertex X="336.01" Y="59.88" Z="0"/>
					<Vertex X="338.68" Y="66.29" Z="0"/>
					<Vertex X="344.29" Y="71.75" Z="0"/>
					<Vertex X="350.12" Y="73.99" Z="0"/>
					<Vertex X="357.88" Y="73.99" Z="0"/>
					<Vertex X="364.71" Y="70.75" Z="0"/>
					<Vertex X="368.75" Y="66.71" Z="0"/>
					<Vertex X="371.99" Y="59.88" Z="0"/>
					<Vertex X="371.99" Y="52.12" Z="0"/>
					<Vertex X="369.72" Y="46.32" Z="0"/>
					<Vertex X="364.3" Y="40.68" Z="0"/>
					<Vertex X="358.88" Y="38.02" Z="0"/>
					<Vertex X="350.12" Y="38.01" Z="0"/>
					<Vertex X="344.32" Y="40.28" Z="0"/>
					<Vertex X="339.25" Y="45.29" Z="0"/>
					<Vertex X="336.23" Y="52.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.8" LengthMicrons="114.8" AreaMicrons="1034.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="36.24" Y="131.34" Z="0"/>
					<Vertex X="36.02" Y="139.87" Z="0"/>
					<Vertex X="38.29" Y="145.68" Z="0"/>
					<Vertex X="44.29" Y="151.74" Z="0"/>
					<Vertex X="50.12" Y="153.98" Z="0"/>
					<Vertex X="57.88" Y="153.98" Z="0"/>
					<Vertex X="64.71" Y="150.74" Z="0"/>
					<Vertex X="68.74" Y="146.71" Z="0"/>
					<Vertex X="71.98" Y="139.88" Z="0"/>
					<Vertex X="71.98" Y="132.12" Z="0"/>
					<Vertex X="69.71" Y="126.32" Z="0"/>
					<Vertex X="64.29" Y="120.68" Z="0"/>
					<Vertex X="58.88" Y="118.02" Z="0"/>
					<Vertex X="50.12" Y="118.02" Z="0"/>
					<Vertex X="44.32" Y="120.28" Z="0"/>
					<Vertex X="39.68" Y="124.7" Z="0"/>
					<Vertex X="36.24" Y="131.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.0" LengthMicrons="114.7" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="111.24" Y="132.33" Z="0"/>
					<Vertex X="110.9" Y="138.98" Z="0"/>
					<Vertex X="112.67" Y="144.29" Z="0"/>
					<Vertex X="117.7" Y="150.32" Z="0"/>
					<Vertex X="125.11" Y="153.98" Z="0"/>
					<Vertex X="132.88" Y="153.99" Z="0"/>
					<Vertex X="139.29" Y="151.32" Z="0"/>
					<Vertex X="143.74" Y="146.72" Z="0"/>
					<Vertex X="145.72" Y="143.66" Z="0"/>
					<Vertex X="146.99" Y="139.87" Z="0"/>
					<Vertex X="147.1" Y="134.02" Z="0"/>
					<Vertex X="145.72" Y="128.35" Z="0"/>
					<Vertex X="143.32" Y="124.7" Z="0"/>
					<Vertex X="139.29" Y="120.68" Z="0"/>
					<Vertex X="133.88" Y="118.02" Z="0"/>
					<Vertex X="125.12" Y="118.01" Z="0"/>
					<Vertex X="119.29" Y="120.25" Z="0"/>
					<Vertex X="114.25" Y="125.29" Z="0"/>
					<Vertex X="111.24" Y="132.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="186.24" Y="131.34" Z="0"/>
					<Vertex X="186.01" Y="139.87" Z="0"/>
					<Vertex X="188.28" Y="145.68" Z="0"/>
					<Vertex X="194.29" Y="151.75" Z="0"/>
					<Vertex X="200.12" Y="153.99" Z="0"/>
					<Vertex X="207.88" Y="153.99" Z="0"/>
					<Vertex X="214.71" Y="150.75" Z="0"/>
					<Vertex X="218.75" Y="146.71" Z="0"/>
					<Vertex X="221.99" Y="139.88" Z="0"/>
					<Vertex X="221.99" Y="132.12" Z="0"/>
					<Vertex X="219.72" Y="126.32" Z="0"/>
					<Vertex X="214.3" Y="120.68" Z="0"/>
					<Vertex X="208.88" Y="118.02" Z="0"/>
					<Vertex X="200.12" Y="118.01" Z="0"/>
					<Vertex X="193.29" Y="121.25" Z="0"/>
					<Vertex X="189.25" Y="125.29" Z="0"/>
					<Vertex X="186.24" Y="131.34" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="261.23" Y="132.33" Z="0"/>
					<Vertex X="260.9" Y="138.98" Z="0"/>
					<Vertex X="262.66" Y="144.29" Z="0"/>
					<Vertex X="267.7" Y="150.33" Z="0"/>
					<Vertex X="275.11" Y="153.99" Z="0"/>
					<Vertex X="282.88" Y="153.99" Z="0"/>
					<Vertex X="289.29" Y="151.33" Z="0"/>
					<Vertex X="293.74" Y="146.73" Z="0"/>
					<Vertex X="295.73" Y="143.67" Z="0"/>
					<Vertex X="296.99" Y="139.87" Z="0"/>
					<Vertex X="296.99" Y="133.13" Z="0"/>
					<Vertex X="295.35" Y="127.73" Z="0"/>
					<Vertex X="293.32" Y="124.69" Z="0"/>
					<Vertex X="289.29" Y="120.67" Z="0"/>
					<Vertex X="282.88" Y="118.01" Z="0"/>
					<Vertex X="275.12" Y="118.01" Z="0"/>
					<Vertex X="269.29" Y="120.25" Z="0"/>
					<Vertex X="264.25" Y="125.29" Z="0"/>
					<Vertex X="261.23" Y="132.33" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1032.8" LengthMicrons="114.7" AreaMicrons="1032.8" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="336.23" Y="132.33" Z="0"/>
					<Vertex X="336.01" Y="139.88" Z="0"/>
					<Vertex X="338.67" Y="146.29" Z="0"/>
					<Vertex X="344.29" Y="151.75" Z="0"/>
					<Vertex X="350.12" Y="153.99" Z="0"/>
					<Vertex X="357.89" Y="153.99" Z="0"/>
					<Vertex X="364.71" Y="150.75" Z="0"/>
					<Vertex X="368.75" Y="146.71" Z="0"/>
					<Vertex X="371.99" Y="139.89" Z="0"/>
					<Vertex X="371.99" Y="132.12" Z="0"/>
					<Vertex X="369.72" Y="126.32" Z="0"/>
					<Vertex X="364.3" Y="120.68" Z="0"/>
					<Vertex X="358.88" Y="118.01" Z="0"/>
					<Vertex X="350.12" Y="118.01" Z="0"/>
					<Vertex X="343.29" Y="121.25" Z="0"/>
					<Vertex X="339.25" Y="125.29" Z="0"/>
					<Vertex X="336.23" Y="132.33" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
	<Annotation Id="2" Name="Reviewed" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="0" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>
